// Package tools tests Tidemark's processes as an operator runs them: with
// Apache Kafka's own tools, and through changes of controllers. Its tests are
// behind the build tag interop, and need java and mvn.
package tools
