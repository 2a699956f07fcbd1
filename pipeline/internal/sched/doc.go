// Package sched runs work side by side, and has the limits on how much of it a run does and holds at once.
//
// # Every wait, in order
//
// A goroutine that holds one of these waits only for those further down, so no two can wait for each other.
//
//  1. A folder mirror's lock between processes, which publishes share and a prune takes alone (store/layout). It is
//     taken before any image begins.
//  2. A slot of --jobs ([Room], through [Jobs]). Each mirror has one such room. Work that holds a slot and has
//     parts borrows further slots through [Spread], and never depends on getting one. It may wait for another mirror's
//     slot to finish judging their image (run.Job), which needs no further slot.
//  3. One of the builder's four slots (repair/build).
//  4. Memory for unusually large manifests and configs (Budget.Documents).
//  5. The lock on one digest's signatures in one repository (apply/sign). A root keeps its own while its children take
//     theirs, which closes no circle, since a tree has none.
//  6. A result that another goroutine is computing ([Once]): a scan, an upload, or a repository's answer.
//  7. Room in the spool, which also bounds its open files ([Room], in blob/spool).
//  8. A slot for an upload to one host, for a large download from one, or for a write into a folder ([Limiter]).
//  9. A slot for a request to one host ([Limiter]). A download keeps its slot to its end. An upload opens its body
//     first, so that it holds no slot while its download waits for one.
//  10. The token for a request's scopes, and then the host's logins or a login's turn to be tried (store/registry).
//  11. A connection, of which the run has a number for all hosts ([Limiter]).
//
// Whoever holds one of the following waits for none of the above:
//
//   - memory to build a file system ([Budget.Merging]);
//   - the lock on parsing a large document (image);
//   - the locks on a folder's index.json and on images.lock, which other processes honour too.
//
// A scan waits for memory only once its download has begun: first for the least that it needs (Budget.Scanners), and
// then for more if it meets a large program or a zstd window (Budget.Buffers). The download goes to disk and waits for
// no reader, so these waits close no circle. Leases that grow could all wait for one another, so one at a time may
// overdraw its [Pool].
//
// [OpenFiles] sizes 7, 8, 9 and 11 from the limit on open files, and [Budget.Images] may lower --jobs.
//
// # A host that hangs
//
// Four rules keep a silent host from holding up the images of other hosts. What it holds of a [Room] stops counting
// against them. An upload that follows its download yields its slots if others wait for them (store.Follower). A
// download that another host could serve too starts again from there (blob/spool). And its work never has the only
// overdraft of a [Pool]: a scan may overdraw only once its download has ended, and large documents have an overdraft
// for each source's host.
//
// A mirror that hangs or lags holds up no other. A scan waits only until one mirror has the layer, and those
// behind it may keep half of the spool (blob.Fetcher.Tee). Its own copying first waits for its share of the other half
// (spool.Share), after 5 above. And once it has hung, no other takes content from it (store.Impatient).
package sched
