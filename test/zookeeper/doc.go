// Package zookeeper tests what only the ZooKeeper controller does, against real
// servers, under the build tag "zookeeper". What both controllers must do is in
// package scenarios.
package zookeeper
