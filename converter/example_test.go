package converter_test

import (
	"fmt"
	"log"

	"github.com/sluice/sluice/converter"
)

func Example() {
	data := []byte(`[{"resource": "/sayHi", "count": 5, "owner": "growth"}]`)

	rules, err := converter.Decode(data)
	if err != nil {
		log.Fatal(err)
	}
	rules.Flow[0].Count = 20
	data, err = converter.Encode(rules)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", data)
	// Output:
	// [
	//   {
	//     "resource": "/sayHi",
	//     "regex": false,
	//     "limitApp": "default",
	//     "grade": 1,
	//     "count": 20,
	//     "strategy": 0,
	//     "controlBehavior": 0,
	//     "warmUpPeriodSec": 10,
	//     "maxQueueingTimeMs": 500,
	//     "clusterMode": false,
	//     "owner": "growth"
	//   }
	// ]
}

func ExampleError() {
	_, err := converter.Decode([]byte(`[
  {"resource": "/cart", "cuont": 5},
  {"resource": "/pay", "count": 5, "grade": "QPS"}
]`), converter.WithSource("flow.json"))
	fmt.Println(err)
	// Output:
	// flow.json:2:25: flow rule 1 ("/cart"): "cuont" is not a field; did you mean "count"?
	// flow.json:3:36: flow rule 2 ("/pay"): "grade" can't be "QPS"; it must be 0 (calls in flight) or 1 (rate)
}

func ExampleDiff() {
	before, _ := converter.Decode([]byte(`[{"resource": "/cart", "count": 5}, {"resource": "/pay", "count": 2}]`))
	after, _ := converter.Decode([]byte(`[{"resource": "/cart", "count": 8}]`))
	for _, change := range converter.Diff(before, after) {
		fmt.Println(change)
	}
	// Output:
	// ~ flow: "/cart" admits 8 calls a second [count: 5 -> 8]
	// - flow: "/pay" admits 2 calls a second
}

func ExamplePatch() {
	text := []byte("- resource: /search\n  count: 5 # agreed with the search team\n")
	rules, err := converter.Decode(text)
	if err != nil {
		log.Fatal(err)
	}
	rules.Flow[0].Count = 20
	text, err = converter.Patch(text, rules)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", text)
	// Output:
	// - resource: /search
	//   count: 20 # agreed with the search team
}
