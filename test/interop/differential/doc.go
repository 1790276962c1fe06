// Package differential sends the same seeded requests to Tidemark and to Apache
// Kafka, and compares their replies. Run it with "make differential".
package differential
