"""Host health, from the fabric and the network tests."""
