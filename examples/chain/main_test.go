package main

func Example() {
	main()
	// Output:
	// /order/save [200 200 200 200]
	// /order/query [200 200 429 429]
}
