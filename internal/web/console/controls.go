package console

import (
	"net/http"
	"strconv"

	"github.com/tidemark-log/tidemark/internal/web"
)

// Controls are the buttons of `tidemark dev`. Unlike actions, they need no login.
type Controls interface {
	State() DevState
	// Press acts on a node: "stop", "kill", "freeze" or "start".
	Press(action string, node int32) error
	SetTraffic(on bool)
}

// DevState is what the buttons show.
type DevState struct {
	Nodes   []DevNode `json:"nodes"`
	Traffic bool      `json:"traffic"`
	// These count the records of that traffic.
	Acknowledged int64 `json:"acknowledged"`
	Read         int64 `json:"read"`
	ReadAgain    int64 `json:"readAgain"`
	Failed       int64 `json:"failed"`
}

// DevNode is "running", "frozen" or "stopped".
type DevNode struct {
	ID    int32  `json:"id"`
	State string `json:"state"`
}

func (c *console) control(w http.ResponseWriter, r *web.Request) error {
	query := r.URL.Query()
	switch action := query.Get("action"); action {
	case "traffic-on", "traffic-off":
		c.controls.SetTraffic(action == "traffic-on")
	default:
		node, err := strconv.ParseInt(query.Get("node"), 10, 32)
		if err == nil {
			err = c.controls.Press(action, int32(node))
		}
		if err != nil {
			return web.Errorf(http.StatusBadRequest, "%v", err)
		}
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
