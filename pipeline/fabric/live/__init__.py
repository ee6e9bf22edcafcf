"""Watch a running fabric: through management datagrams, or from a host's own ports."""
