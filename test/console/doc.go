// Package console tests the console, the metrics and the health routes of whole
// clusters. Under the build tag "browser" it also checks the metrics and the
// alert rules with promtool.
package console
