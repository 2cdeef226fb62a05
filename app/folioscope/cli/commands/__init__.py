"""Each command translates its options, calls the client and prints the result."""
