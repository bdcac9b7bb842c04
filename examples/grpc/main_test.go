package main

func Example() {
	main()
	// Output:
	// a good call            OK                SERVING     breaker closed
	// the caller's mistake   NotFound          UNKNOWN     breaker closed
	// over the limit         ResourceExhausted UNKNOWN     breaker closed
	// the server is gone     OK                NOT_SERVING breaker open
}
