/*
 * The event loop only splits input into lines and moves bytes. Each message is parsed and carried
 * out on a thread of its own, one at a time for a connection, so replies keep their order and no
 * client waits for another. A call whose client has gone runs to its end. To cancel a call, its
 * client sends request.cancel as the next line, which the running call peeks at.
 *
 * Going through the loop takes longer than an agent's write. So while the loop has nothing to send
 * or to split, the call's thread sends the reply itself and waits a while for the next request.
 * After a quick call it first spins and then takes short sleeps, as the agent does; after that it
 * blocks on the socket.
 */
#include "server/connections.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/cancel.h"
#include "methods/dispatch.h"
#include "proto/endpoint.h"
#include "wire/channel.h"

/* How long a connection that has been cut off may take to read its last replies. */
enum { LAST_REPLIES_S = 10 };
/* A streaming call, such as probe.trace, pauses while more bytes than this are unsent. */
enum { STREAM_BACKLOG = 1 << 20 };
enum {
	QUICK_MS = 1,
	STAY_MS = 5000,
	NAP_MS = 50,
	LONGEST_QUICK_LINE = 16 << 10,
	LONGEST_CANCEL_LINE = 256
};

struct connection {
	struct outlet outlet;
	LIST_ENTRY(connection) link;
	struct bufferevent *stream;
	size_t scanned;	 /* input that is known to hold no newline */
	bool skipping;	 /* the rest of a line that was too long */
	bool input_over; /* the client has sent all that it will */
	bool deaf;	 /* the client no longer reads */
	bool cut_off;
	/* The running call. */
	bool busy;
	bool alone; /* the call's thread uses the socket directly, bypassing the loop */
	pthread_t thread;
	struct event *finished;
	char *line;
	size_t length;
	struct cancel_token token;
	char ahead[LONGEST_CANCEL_LINE]; /* the start of the input that follows `line` */
	size_t ahead_size;
	/* What the call hands to the loop. */
	pthread_mutex_t lock;
	char *early_lines, *reply;
	bool done;
	atomic_size_t backlog; /* the bytes that the client has yet to get */
	int socket;
};

static LIST_HEAD(, connection) connections;
static size_t count;
static atomic_bool draining;

static void destroy(struct connection *connection)
{
	LIST_REMOVE(connection, link);
	count--;
	int finished = event_get_fd(connection->finished);
	event_free(connection->finished);
	close(finished);
	bufferevent_free(connection->stream);
	pthread_mutex_destroy(&connection->lock);
	free(connection);
}

/* Consumes the reply, which may be NULL. */
static void send_reply(struct connection *connection, char *reply)
{
	if (reply && !connection->deaf) {
		bufferevent_write(connection->stream, reply, strlen(reply));
		bufferevent_write(connection->stream, "\n", 1);
	}
	free(reply);
}

static void hand_over(struct connection *connection, char *line, bool done)
{
	pthread_mutex_lock(&connection->lock);
	if (done)
		connection->reply = TAKE(line);
	else
		append_text(&connection->early_lines, "%s%s", connection->early_lines ? "\n" : "",
			    line);
	connection->done = done;
	connection->backlog += line ? strlen(line) : 0;
	pthread_mutex_unlock(&connection->lock);
	free(line);
	eventfd_write(event_get_fd(connection->finished), 1);
}

static void send_early(struct outlet *outlet, char *line)
{
	struct connection *connection = (struct connection *)outlet;
	connection->alone = false;
	hand_over(connection, line, false);
}

/* A client that has only closed its sending half still listens. */
static enum outlet_state outlet_state(struct outlet *outlet)
{
	struct connection *connection = (struct connection *)outlet;
	if (draining || poll(&(struct pollfd){ connection->socket }, 1, 0) > 0)
		return OUTLET_CLOSED;
	return connection->backlog > STREAM_BACKLOG ? OUTLET_FULL : OUTLET_OPEN;
}

static bool is_cancelled(struct cancel_token *token)
{
	const struct connection *connection =
		(void *)((char *)token - offsetof(struct connection, token));
	char next[LONGEST_CANCEL_LINE];
	size_t size = connection->ahead_size;
	memcpy(next, connection->ahead, size);
	ssize_t more =
		recv(connection->socket, next + size, sizeof next - size, MSG_PEEK | MSG_DONTWAIT);
	const char *end = memchr(next, '\n', size + (size_t)MAX(more, 0));
	return draining || (end && jsonrpc_is_cancel(next, (size_t)(end - next)));
}

static char *serve(struct connection *connection, const char *line, size_t length)
{
	connection->token.seen = false;
	return jsonrpc_serve(line, length, dispatch);
}

/* Sends the reply from the call's thread. Leaves the unsent rest in *reply, and is true if none. */
static bool answer_alone(const struct connection *connection, char **reply)
{
	if (!*reply)
		return true;
	size_t length = strlen(*reply);
	struct iovec parts[] = { { *reply, length }, { "\n", 1 } };
	ssize_t sent =
		sendmsg(connection->socket, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = 2 },
			MSG_DONTWAIT | MSG_NOSIGNAL);
	if (sent > (ssize_t)length)
		free(take_indirect(reply));
	else if (sent > 0)
		memmove(*reply, *reply + sent, length - (size_t)sent + 1);
	return !*reply;
}

/*
 * Reads the next line on the call's thread. Returns its length with the newline, or 0 if no whole
 * line arrives soon.
 */
static size_t take_line_alone(const struct connection *connection, bool awake, char *line)
{
	for (double start = now_ms(), waited; !draining && (waited = now_ms() - start) < STAY_MS;) {
		bool dozes = awake && waited < CHANNEL_DOZE_MS;
		if (awake && waited < QUICK_MS)
			sched_yield();
		else
			wait_readable(connection->socket,
				      dozes ? CHANNEL_DOZING_NAP_NS / 1e6 : NAP_MS);
		ssize_t size =
			recv(connection->socket, line, LONGEST_QUICK_LINE, MSG_PEEK | MSG_DONTWAIT);
		if (size < 0 && errno == EAGAIN)
			continue;
		char *end = memchr(line, '\n', (size_t)MAX(size, 0));
		if (!end || recv(connection->socket, line, (size_t)(end + 1 - line), 0) <= 0)
			return 0;
		*end = 0;
		return (size_t)(end + 1 - line);
	}
	return 0;
}

static void *run_call(void *argument)
{
	struct connection *connection = argument;
	char line[LONGEST_QUICK_LINE];
	dispatch_outlet = &connection->outlet;
	cancel_token = &connection->token;
	double start = now_ms();
	char *reply = serve(connection, connection->line, connection->length);
	for (size_t size;
	     connection->alone && answer_alone(connection, &reply) &&
	     (size = take_line_alone(connection, now_ms() - start < QUICK_MS, line));) {
		start = now_ms();
		reply = serve(connection, line, size - 1);
	}
	hand_over(connection, reply, true);
	return NULL;
}

static size_t unread(const struct connection *connection)
{
	return connection->deaf ? 0
				: evbuffer_get_length(bufferevent_get_output(connection->stream));
}

static void copy_ahead(struct connection *connection, struct evbuffer *input, size_t from)
{
	struct evbuffer_ptr start;
	connection->ahead_size = 0;
	if (from < evbuffer_get_length(input) &&
	    evbuffer_ptr_set(input, &start, from, EVBUFFER_PTR_SET) == 0)
		connection->ahead_size = (size_t)evbuffer_copyout_from(
			input, &start, connection->ahead, sizeof connection->ahead);
}

static void start_call(struct connection *connection, struct evbuffer *input, size_t length)
{
	if (unread(connection) > LIMIT_UNREAD_BYTES) {
		send_reply(connection,
			   jsonrpc_refusal(error_new(
				   ERR_LIMIT,
				   "more than %d MiB of replies are unread, so the remaining "
				   "requests were not run; read replies while you send",
				   LIMIT_UNREAD_BYTES >> 20)));
		connection->cut_off = true;
		bufferevent_set_timeouts(connection->stream, NULL,
					 &(struct timeval){ .tv_sec = LAST_REPLIES_S });
		return;
	}
	connection->line = xcalloc(length + 1, 1);
	connection->length = length;
	connection->alone = !connection->deaf && !unread(connection) &&
			    evbuffer_get_length(input) == length + 1;
	evbuffer_copyout(input, connection->line, length);
	copy_ahead(connection, input, length + 1);
	connection->busy = pthread_create(&connection->thread, NULL, run_call, connection) == 0;
	if (!connection->busy) {
		free(TAKE(connection->line));
		send_reply(connection,
			   jsonrpc_refusal(error_new(
				   ERR_LIMIT, "the daemon cannot start a thread; try again")));
	}
}

/* False when the input holds no whole line. */
static bool take_line(struct connection *connection)
{
	struct evbuffer *input = bufferevent_get_input(connection->stream);
	struct evbuffer_ptr from;
	size_t available = evbuffer_get_length(input);
	evbuffer_ptr_set(input, &from, connection->scanned, EVBUFFER_PTR_SET);
	ssize_t newline =
		connection->scanned < available ? evbuffer_search(input, "\n", 1, &from).pos : -1;
	size_t length = newline < 0 ? available : (size_t)newline;
	bool too_long = !connection->skipping && length > LIMIT_MESSAGE_BYTES;
	if (too_long)
		send_reply(connection, jsonrpc_refusal(error_new(
					       ERR_LIMIT, "a message may have %d MiB; split it",
					       LIMIT_MESSAGE_BYTES >> 20)));
	if (too_long || connection->skipping) {
		connection->skipping = newline < 0;
	} else if (newline >= 0 || (connection->input_over && length)) {
		start_call(connection, input, length);
	} else {
		connection->scanned = available;
		return false;
	}
	evbuffer_drain(input, length + 1);
	connection->scanned = 0;
	return newline >= 0;
}

static void advance(struct connection *connection)
{
	struct evbuffer *input = bufferevent_get_input(connection->stream);
	connection->backlog = unread(connection);
	while (!connection->busy && !connection->cut_off && !draining && take_line(connection))
		;
	if (connection->cut_off)
		evbuffer_drain(input, SIZE_MAX);
	/* While a call runs, further requests wait in the socket. */
	if (connection->busy || connection->input_over || draining)
		bufferevent_disable(connection->stream, EV_READ);
	else
		bufferevent_enable(connection->stream, EV_READ);
	bool over = connection->cut_off || (connection->input_over && !evbuffer_get_length(input));
	if (over && !connection->busy && !unread(connection))
		destroy(connection);
}

static void on_finished(evutil_socket_t fd, short what, void *argument)
{
	struct connection *connection = argument;
	eventfd_t value;
	(void)what;
	eventfd_read(fd, &value);
	pthread_mutex_lock(&connection->lock);
	send_reply(connection, TAKE(connection->early_lines));
	bool done = connection->done;
	connection->done = false;
	pthread_mutex_unlock(&connection->lock);
	if (!done)
		return;
	pthread_join(connection->thread, NULL);
	connection->busy = false;
	free(TAKE(connection->line));
	send_reply(connection, TAKE(connection->reply));
	advance(connection);
}

static void on_data(struct bufferevent *stream, void *connection)
{
	(void)stream;
	advance(connection);
}

static void on_end(struct bufferevent *stream, short what, void *argument)
{
	struct connection *connection = argument;
	(void)stream;
	if (what & BEV_EVENT_WRITING)
		connection->deaf = true;
	else
		connection->input_over = true;
	advance(connection);
}

static void refuse(int fd, struct error *err)
{
	autofree char *reply = jsonrpc_refusal(err);
	append_text(&reply, "\n");
	send(fd, reply, strlen(reply), MSG_NOSIGNAL | MSG_DONTWAIT);
	close(fd);
}

void connections_accept(struct event_base *loop, int fd)
{
	if (!endpoint_peer_is_us(fd)) {
		refuse(fd, error_new(ERR_NO_DAEMON, "this daemon belongs to another user; set "
						    "CUDALIVE_SOCKET to a path of your own"));
		return;
	}
	int finished = count < LIMIT_CONNECTIONS ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) : -1;
	if (finished < 0) {
		refuse(fd, error_new(ERR_LIMIT,
				     "the daemon has %zu connections and takes no more; close one",
				     count));
		return;
	}
	struct connection *connection = xcalloc(1, sizeof *connection);
	connection->outlet = (struct outlet){ send_early, outlet_state };
	connection->token.is_asked = is_cancelled;
	connection->socket = fd;
	pthread_mutex_init(&connection->lock, NULL);
	connection->stream = bufferevent_socket_new(loop, fd, BEV_OPT_CLOSE_ON_FREE);
	connection->finished =
		event_new(loop, finished, EV_READ | EV_PERSIST, on_finished, connection);
	event_add(connection->finished, NULL);
	bufferevent_setcb(connection->stream, on_data, on_data, on_end, connection);
	bufferevent_enable(connection->stream, EV_READ);
	LIST_INSERT_HEAD(&connections, connection, link);
	count++;
}

size_t connections_count(void)
{
	return count;
}

bool connections_drain(void)
{
	draining = true;
	struct connection *connection;
	LIST_FOREACH (connection, &connections, link)
		if (connection->busy)
			return false;
	return true;
}

void connections_close_all(void)
{
	for (struct connection *connection = LIST_FIRST(&connections), *next; connection;
	     connection = next) {
		next = LIST_NEXT(connection, link);
		struct evbuffer *output = bufferevent_get_output(connection->stream);
		send(bufferevent_getfd(connection->stream), evbuffer_pullup(output, -1),
		     unread(connection), MSG_NOSIGNAL | MSG_DONTWAIT);
		destroy(connection);
	}
}
