// Package realroots has only tests. They hold the model of the loaders, and the
// following of scripts, to file systems that Debian and conda-forge made.
package realroots
