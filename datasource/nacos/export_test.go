package nacos

import (
	"context"

	"github.com/nacos-group/nacos-sdk-go/v2/common/security"

	"github.com/sluice/sluice/datasource/driver"
)

// SecurityHeaders returns the credentials that the SDK adds to each of d's requests.
func SecurityHeaders(ctx context.Context, d driver.Driver) (map[string]string, error) {
	c, err := d.(*Driver).session.connect(ctx)
	if err != nil {
		return nil, err
	}
	headers := map[string]string{}
	c.servers.InjectSecurityInfo(headers, security.BuildConfigResource("", "group", "rules"))
	return headers, nil
}
