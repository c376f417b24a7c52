/*
 * Ctrl-C, SIGTERM or SIGHUP during a call. The daemon is asked to cancel the request, and its
 * answer is still printed, since that tells whether the change was made.
 */
#pragma once

/* Call these in order: before a request is sent, once it is fully sent, and after its reply. */
void interrupt_begin(void);
void interrupt_note_sent(int socket);
void interrupt_end(void);

/* If a signal was caught, ends the program with that signal. */
void interrupt_heed(void);
