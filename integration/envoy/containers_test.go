package envoy

import _ "github.com/sluice/sluice/integration/internal/containers" // runs the servers in their images
