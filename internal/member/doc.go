// Package member owns every connection to a member.
//
// What must stay true: a token goes only to the Cluster's own endpoint, over TLS that verified, and
// never into an error. So there is no switch for verification, no redirect is followed, and every
// error that leaves this package is a Failure from which the tokens have been cut.
//
// One member must not hurt another. Nothing here dials under a lock that members share, and every
// call has a deadline. Every answer is bounded before it is decoded, and checked for its kind after;
// a panic over one becomes that member's Failure.
package member
