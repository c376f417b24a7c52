/*
 * Ctrl-C, SIGTERM or SIGHUP during a call. The daemon is asked to cancel the request, and its
 * answer is still printed, since that tells whether the change was made.
 */
#pragma once

/* Called in this order: before a request is sent, once all of it is, and after its reply. */
void interrupt_begin(void);
void interrupt_note_sent(int socket);
void interrupt_end(void);

/* Ends the program by the signal, if one has come. */
void interrupt_heed(void);
