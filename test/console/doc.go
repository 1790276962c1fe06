// Package console tests the console, the metrics and the health routes of whole
// clusters. Under the build tag "browser" it also drives Chromium, and checks
// the alert rules with promtool.
//
// With -screenshots DIR, the browser's test saves a picture of every page.
package console
