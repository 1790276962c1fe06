package schemas

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tidemark-log/tidemark/internal/registry"
)

// change carries out a command on the path's subject, if the user has a right on it.
func (c *call) change(op kmsg.ACLOperation, command registry.Command) (registry.Result, error) {
	return c.service.Change(c.request.Context(), func(state *registry.State) (_ registry.Command, err error) {
		if command.Subject, err = c.Resolve(state, op, c.subject()); err == nil {
			err = c.requireReferences(command.Subject, command.Content)
		}
		return command, err
	})
}

func (c *call) register() (any, error) {
	var body struct {
		registry.Content
		ID      int32 `json:"id"`
		Version int32 `json:"version"`
	}
	if err := c.decode(&body, registry.InvalidSchema); err != nil {
		return nil, err
	}
	result, err := c.change(kmsg.ACLOperationWrite, registry.Command{
		Op: registry.Register, Content: body.Content, ID: body.ID, Version: body.Version, Normalize: c.flag("normalize"),
	})
	if err != nil {
		return nil, err
	}
	return c.reformat(result.Entry)
}

func (c *call) deleteSubject() (any, error) {
	result, err := c.change(kmsg.ACLOperationDelete, registry.Command{Op: registry.DeleteSubject, Permanent: c.flag("permanent")})
	return result.Versions, err
}

func (c *call) deleteVersion() (any, error) {
	version, err := c.version()
	if err != nil {
		return nil, err
	}
	result, err := c.change(kmsg.ACLOperationDelete, registry.Command{Op: registry.DeleteVersion, Version: version, Permanent: c.flag("permanent")})
	if err != nil {
		return nil, err
	}
	return result.Versions[0], nil
}

// readSetting lets any user see the settings of a context or the registry.
func readSetting[T any](c *call, get func(state *registry.State, subject string, inherit bool) (T, error)) (setting T, err error) {
	if !registry.IsScope(c.subject()) {
		if err := c.require(kmsg.ACLOperationDescribe, c.subject()); err != nil {
			return setting, err
		}
	}
	return read(c, func(state *registry.State) (T, error) {
		return get(state, c.subject(), c.flag("defaultToGlobal") || c.request.PathValue("subject") == "")
	})
}

// changeSetting does not follow an alias, which is itself a setting. An import
// picks ids, which all subjects share, so it takes the right on the cluster.
func (c *call) changeSetting(command registry.Command) (_ registry.Result, err error) {
	command.Subject = c.subject()
	if registry.IsScope(command.Subject) || command.Mode.Canonical() == registry.Import {
		err = c.requireCluster()
	} else {
		err = c.require(kmsg.ACLOperationAlterConfigs, command.Subject)
	}
	if err != nil {
		return registry.Result{}, err
	}
	return c.service.Change(c.request.Context(), func(*registry.State) (registry.Command, error) { return command, nil })
}

func (c *call) config() (any, error) { return readSetting(c, (*registry.State).Config) }

// levelInRequests is what a PUT, and its reply, call registry.LevelKey.
const levelInRequests = "compatibility"

func (c *call) setConfig() (any, error) {
	var config registry.Config
	if err := c.decode(&config, registry.InvalidConfig); err != nil {
		return nil, err
	}
	result, err := c.changeSetting(registry.Command{Op: registry.SetConfig, Config: renamed(config, levelInRequests, registry.LevelKey)})
	return renamed(result.Config, registry.LevelKey, levelInRequests), err
}

func (c *call) deleteConfig() (any, error) {
	result, err := c.changeSetting(registry.Command{Op: registry.DeleteConfig})
	return result.Config, err
}

type modeBody struct {
	Mode registry.Mode `json:"mode"`
}

func (c *call) mode() (any, error) {
	mode, err := readSetting(c, (*registry.State).Mode)
	return modeBody{mode}, err
}

func (c *call) setMode() (any, error) {
	var body modeBody
	if err := c.decode(&body, registry.InvalidMode); err != nil {
		return nil, err
	}
	result, err := c.changeSetting(registry.Command{Op: registry.SetMode, Mode: body.Mode, Force: c.flag("force")})
	return modeBody{result.Mode}, err
}

func (c *call) deleteMode() (any, error) {
	result, err := c.changeSetting(registry.Command{Op: registry.DeleteMode})
	return modeBody{result.Mode}, err
}
