package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// noArgs refuses a stray word, and says what may have been meant.
func noArgs(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case cmd.HasSubCommands():
		var names []string
		for _, sub := range cmd.Commands() {
			names = append(names, sub.Name())
		}
		return fmt.Errorf("%s has no command %q: give one of %s", cmd.Name(), args[0], strings.Join(names, ", "))
	case cmd.Flag(args[0]) != nil:
		return fmt.Errorf("write %q as the flag --%s", args[0], args[0])
	case cmd.Flag("topic") != nil && !cmd.Flag("topic").Changed:
		return fmt.Errorf("unexpected argument %q: if it is a topic, put --topic before it", args[0])
	}
	return fmt.Errorf("unexpected argument %q", args[0])
}

// needsArgs asks for exactly n arguments.
func needsArgs(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return fmt.Errorf("write it as: %s %s", cmd.Parent().CommandPath(), cmd.Use)
		}
		return nil
	}
}

func needsIDs(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("give the id of at least 1 node; `tidemark status` lists them")
	}
	return nil
}

// mayBeEmpty is the annotation of a flag for which the empty text is a value.
const mayBeEmpty = "may-be-empty"

// refuseEmptyFlags keeps an unset shell variable from selecting the default: every
// topic, no group, or another cluster.
func refuseEmptyFlags(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		var values []string
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		} else if f.Value.Type() == "string" {
			values = []string{f.Value.String()}
		} else {
			return
		}
		if _, may := f.Annotations[mayBeEmpty]; !may && (len(values) == 0 || slices.Contains(values, "")) {
			err = fmt.Errorf("--%s is empty", f.Name)
		}
	})
	return err
}

// checkDestination refuses a --topic or --partition that no cluster can have.
func checkDestination(topic string, partition int32) error {
	switch {
	case topic != "" && !legalName.MatchString(topic):
		return usagef("%q is no topic's name: those have only letters, digits, '.', '_' and '-'", topic)
	case partition < -1:
		return usagef("--partition %d: partitions count from 0", partition)
	}
	return nil
}
