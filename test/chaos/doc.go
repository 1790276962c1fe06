// Package chaos breaks clusters of real processes while real clients use them,
// and has the checker judge what the clients saw.
//
// Each node has a network namespace and a small disk of its own. The test first
// moves into new network and mount namespaces, so it changes nothing on the
// machine, and all that it makes goes when it ends. It needs Linux, ip, and
// either root or unprivileged user namespaces.
//
// "make chaos" runs it for 30 minutes. A seed fixes the faults, but not how they
// meet the clients.
package chaos
