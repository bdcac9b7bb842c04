// Package window keeps figures in a ring of buckets aligned to Unix time.
package window

// A Ring holds a bucket of type B for each of the last few spans of time. It is
// not safe for concurrent use. Times are nanoseconds since the Unix epoch.
type Ring[B any] struct {
	span    int64
	newest  int64 // the number of the newest bucket
	buckets []B
}

// New returns a ring of n buckets, each span long.
func New[B any](n int, span int64) Ring[B] {
	return Ring[B]{span: span, buckets: make([]B, n)}
}

// Advance moves the ring on to now, emptying the buckets that have expired.
// An earlier time leaves it where it is.
func (r *Ring[B]) Advance(now int64) {
	target := now / r.span
	for n := max(r.newest+1, target-int64(len(r.buckets))+1); n <= target; n++ {
		var empty B
		r.buckets[n%int64(len(r.buckets))] = empty
	}
	r.newest = max(r.newest, target)
}

// Back returns the bucket that is age spans older than the newest.
func (r *Ring[B]) Back(age int) *B {
	n := int64(len(r.buckets))
	return &r.buckets[(r.newest+n-int64(age))%n]
}

// End returns the time at which the newest bucket ends.
func (r *Ring[B]) End() int64 { return (r.newest + 1) * r.span }

// Buckets returns the ring's own buckets, in no particular order.
func (r *Ring[B]) Buckets() []B { return r.buckets }

// Clone returns a copy that shares nothing with r.
func (r *Ring[B]) Clone() Ring[B] {
	return Ring[B]{span: r.span, newest: r.newest, buckets: append([]B(nil), r.buckets...)}
}
