package dashboard

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/sluice/sluice/converter"
	"github.com/sluice/sluice/core"
)

// longestForm has room for a document of the largest size with every byte escaped.
const longestForm = 3*converter.MaxSize + 1024

// The cluster pages manage Java's token servers. Sluice shares its limits through Redis instead.
const clusterMode = `{"mode":-1,"lastModified":-1,"clientAvailable":false,"serverAvailable":false}`

func (l *Link) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=UTF-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err := admit(r, l.options.Peers); err != nil {
		l.refusalLog.Do(func() { l.log.Warn("refused a call to the Dashboard port", "peer", r.RemoteAddr, "error", err) })
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, longestForm)
	reply, err := l.command(r)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		reply = []byte(err.Error())
	}
	_, _ = w.Write(reply) //nolint:gosec // plain text, and browsers are refused
}

func (l *Link) command(r *http.Request) ([]byte, error) {
	switch name := strings.TrimPrefix(r.URL.Path, "/"); name {
	case "getRules", "setRules":
		kind := core.Kind(r.FormValue("type"))
		if kind != core.KindFlow && kind != core.KindDegrade && kind != core.KindSystem && kind != core.KindAuthority {
			return nil, errors.New("invalid type")
		}
		if name == "getRules" {
			return l.listRules(kind)
		}
		return l.saveRules(r, kind)
	case "getParamFlowRules":
		return l.listRules(core.KindParamFlow)
	case "setParamFlowRules":
		return l.saveRules(r, core.KindParamFlow)
	case "gateway/getRules":
		return l.listRules(core.KindGatewayFlow)
	case "gateway/updateRules":
		return l.saveRules(r, core.KindGatewayFlow)
	case "gateway/getApiDefinitions":
		return l.listRules(core.KindAPIGroup)
	case "gateway/updateApiDefinitions":
		return l.saveRules(r, core.KindAPIGroup)
	case "metric":
		return l.history.metricLines(r.FormValue)
	case "jsonTree":
		return l.history.tree()
	case "clusterNode":
		return l.history.resourceList(r.FormValue("type") == "notZero")
	case "getClusterMode":
		return []byte(clusterMode), nil
	case "version":
		return []byte(protocolVersion), nil
	default:
		// The Dashboard looks for exactly these words to tell "unsupported" from a failure.
		return nil, fmt.Errorf("Unknown command `%.100s`", name) //nolint:staticcheck // see above
	}
}
