// Package manual follows docs/ and the pages at the root as a reader would.
//
// It takes the commands from the pages themselves, and runs each page's in order,
// against a real cluster. Those of an "sh" block must succeed. Those of a
// "console" block, after "$ ", must print what the block shows. A command that is
// only quoted in the text must name real subcommands and flags.
//
// stories_test.go does what a page's prose asks for between its commands, and
// unrun_test.go lists the commands that cannot run here.
package manual
