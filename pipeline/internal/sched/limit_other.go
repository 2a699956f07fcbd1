//go:build !unix

package sched

func limit() int { return plenty }
