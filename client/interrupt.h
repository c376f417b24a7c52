/*
 * Ctrl-C, SIGTERM or SIGHUP during a call. The daemon is asked to cancel the request, and its
 * answer is still printed, since that tells whether the change was made.
 */
#pragma once

/* These bracket the wait for a reply on the socket. */
void interrupt_begin(int socket);
void interrupt_end(void);

/* Ends the program by the signal, if one has come. */
void interrupt_heed(void);
