package driver

// ReadOnly is a driver that is no [Writer] on purpose, and can say why.
type ReadOnly interface {
	Driver

	// WhyReadOnly is shown to whoever tries to write. It says where to publish instead.
	WhyReadOnly() string
}
