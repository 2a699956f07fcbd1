// Package stage has what all stages tell of an image: their progress while they work, and a summary when they end.
// The report, the lock and the repair attestation are made from the sum of those summaries.
package stage
