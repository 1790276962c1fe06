package console

import (
	"net/http"
	"strconv"
)

// Controls are the buttons of `tidemark dev`. Nothing else that the console
// serves changes anything.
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
	Failed       int64 `json:"failed"`
}

// DevNode is "running", "frozen" or "stopped".
type DevNode struct {
	ID    int32  `json:"id"`
	State string `json:"state"`
}

func (v *visit) control() error {
	switch action := v.param("action"); action {
	case "traffic-on", "traffic-off":
		v.Controls.SetTraffic(action == "traffic-on")
	default:
		node, err := strconv.ParseInt(v.param("node"), 10, 32)
		if err == nil {
			err = v.Controls.Press(action, int32(node))
		}
		if err != nil {
			return refuse(http.StatusBadRequest, "%v", err)
		}
	}
	v.w.WriteHeader(http.StatusNoContent)
	return nil
}
