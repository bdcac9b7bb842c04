package web

// A Reading is the traffic that the page asks for each second. An instance gives
// running totals, whose differences the page draws, so it keeps no history.
type Reading struct {
	Millis    int64 `json:"millis"`  // since Started
	Started   int64 `json:"started"` // Unix milliseconds; totals of different starts do not compare
	Resources []Row `json:"resources"`
	Routes    []Row `json:"routes"` // of the resources that some call reached through a named entrance
}

// A Row is the traffic of one resource, or of one resource through one entrance.
type Row struct {
	Name     string `json:"name"`
	Entrance string `json:"entrance,omitempty"`
	Counts
	InFlight int64 `json:"inFlight,omitempty"`

	// Rate is the growth of the counts in a second. Only the console gives it,
	// because its totals jump when an instance comes or goes.
	Rate *Counts `json:"rate,omitempty"`
}

// Counts are totals of calls, or their rates.
type Counts struct {
	Passed  float64 `json:"passed,omitempty"`
	Blocked float64 `json:"blocked,omitempty"`
	Failed  float64 `json:"failed,omitempty"`
	Timed   float64 `json:"timed,omitempty"`
	Micros  float64 `json:"micros,omitempty"` // the response time of the Timed calls together

	// The parts of Passed and Blocked that another resource counts too, such as
	// an API group's calls, which their paths count. A sum leaves them out.
	JoinedPassed  float64 `json:"joinedPassed,omitempty"`
	JoinedBlocked float64 `json:"joinedBlocked,omitempty"`
}

// Add adds more, multiplied by factor, to c.
func (c *Counts) Add(more Counts, factor float64) {
	c.Passed += more.Passed * factor
	c.Blocked += more.Blocked * factor
	c.Failed += more.Failed * factor
	c.Timed += more.Timed * factor
	c.Micros += more.Micros * factor
	c.JoinedPassed += more.JoinedPassed * factor
	c.JoinedBlocked += more.JoinedBlocked * factor
}

// Since returns the growth from earlier totals. Totals that fell have started
// again, as they do when the engine forgets an idle name.
func (c Counts) Since(earlier Counts) Counts {
	if c.Passed >= earlier.Passed && c.Blocked >= earlier.Blocked && c.Failed >= earlier.Failed && c.Timed >= earlier.Timed {
		c.Add(earlier, -1)
	}
	return c
}
