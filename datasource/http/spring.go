package http

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/datasource/driver"
)

// An environment is Spring Cloud Config's answer for an application and its profiles.
type environment struct {
	// PropertySources has one entry for each file, the most specific first.
	PropertySources []struct {
		Source map[string]json.RawMessage `json:"source"`
	} `json:"propertySources"`
}

// springProperty returns the value that a Spring application would see for the property.
func springProperty(reply []byte, name string) ([]byte, error) {
	var env environment
	if json.Unmarshal(reply, &env) != nil || env.PropertySources == nil {
		return nil, errors.New("the reply is not a Spring Cloud Config environment; with property= the path is /APP/PROFILE or /APP/PROFILE/LABEL")
	}
	for _, file := range env.PropertySources {
		if value, found := file.Source[name]; found {
			var text string
			if json.Unmarshal(value, &text) == nil {
				return []byte(text), nil
			}
			return value, nil // such as a number, which the converter refuses with a reason
		}
		for flattened := range file.Source {
			if strings.HasPrefix(flattened, name+"[") {
				return nil, fmt.Errorf(`%w: YAML has made a list of property %q; make it one string, with "%s: |" above the rules`,
					driver.ErrVanished, name, name[strings.LastIndex(name, ".")+1:])
			}
		}
	}
	if len(env.PropertySources) == 0 {
		return nil, fmt.Errorf("%w: the server has no files for this application and profile", driver.ErrVanished)
	}
	return nil, fmt.Errorf("%w: property %q", driver.ErrVanished, name)
}
