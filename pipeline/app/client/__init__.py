"""The caller's side of the API: a site on this machine, or one behind a URL."""
