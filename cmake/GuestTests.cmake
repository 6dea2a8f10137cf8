# Tests that run in the guest.
