package registry

// Op is what a Command does.
type Op string

// The operations.
const (
	Register      Op = "register"
	DeleteVersion Op = "deleteVersion"
	DeleteSubject Op = "deleteSubject"
	SetConfig     Op = "setConfig"
	DeleteConfig  Op = "deleteConfig"
	SetMode       Op = "setMode"
	DeleteMode    Op = "deleteMode"
)

// Repeatable reports whether doing the operation twice is like doing it once.
func (op Op) Repeatable() bool { return op == Register || op == SetConfig || op == SetMode }

// Command is a change that a client asks for. It is sent between nodes as JSON.
type Command struct {
	Op      Op     `json:"op"`
	Subject string `json:"subject"`
	// Version is the one to delete. With Register, it and ID are zero but for an import.
	Version   int32   `json:"version,omitempty"`
	ID        int32   `json:"id,omitempty"`
	Content   Content `json:"content,omitzero"`
	Config    Config  `json:"config,omitempty"`
	Mode      Mode    `json:"mode,omitempty"`
	Normalize bool    `json:"normalize,omitempty"`
	Permanent bool    `json:"permanent,omitempty"`
	Force     bool    `json:"force,omitempty"`
}

// Result is what a client is told once a command's records are committed.
type Result struct {
	// Entry is the registered version.
	Entry Entry `json:"entry,omitzero"`
	// Versions are the deleted ones.
	Versions []int32 `json:"versions,omitempty"`
	// Config and Mode are the new ones, or those that were deleted.
	Config Config `json:"config,omitempty"`
	Mode   Mode   `json:"mode,omitempty"`
}

// Decide returns the records that carry out a command, which must be written as
// one batch. There are none if the registry is already as asked.
func (s *State) Decide(c Command) (Result, []Record, error) {
	decide := map[Op]func(*State, Command) (Result, []Record, error){
		Register: (*State).register, DeleteVersion: (*State).deleteVersion, DeleteSubject: (*State).deleteSubject,
		SetConfig: (*State).setConfig, DeleteConfig: (*State).deleteConfig, SetMode: (*State).setMode, DeleteMode: (*State).deleteMode,
	}[c.Op]
	if decide == nil {
		return Result{}, nil, Errorf(BadRequest, "The operation %.40q is unknown.", c.Op)
	}
	if err := checkSubject(c.Subject); err != nil {
		return Result{}, nil, err
	}
	result, records, err := decide(s, c)
	if err != nil {
		return Result{}, nil, err
	}
	if len(records) > 0 {
		records = append(records, s.retireHighest(contextOf(c.Subject))...)
	}
	return result, records, nil
}

// retireHighest records the highest id if Confluent's registry deleted it, which
// leaves no trace after compaction.
func (s *State) retireHighest(context string) []Record {
	ids := s.ids(context)
	if _, retired := ids.retired[ids.highest]; retired || ids.highest == 0 || ids.byID[ids.highest] != nil {
		return nil
	}
	return []Record{retiredRecord(context, ids.highest, ids.highestDigest)}
}
