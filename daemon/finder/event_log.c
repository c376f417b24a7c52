#include "finder/event_log.h"

/* An event is completely written this long after its ticket was taken. */
enum { SETTLING_MS = 2 };

void events_free(struct events *events)
{
	free(events->items);
}

static struct error *transfer(const struct event_log_reader *reader, size_t offset, size_t size,
			      bool write, void *bytes)
{
	return look_at_memory(
		reader->live,
		&(struct access){ SPACE_GLOBAL, reader->address + offset, (uint32_t)size, write },
		bytes);
}

struct error *event_log_check(const struct event_log_reader *reader)
{
	struct backend *backend = reader->program->backend;
	bool is_there;
	TRY(backend->ops->owns(backend, &reader->arena, &is_there));
	return is_there ? NULL
			: error_new(ERR_NO_PATCH, "the program has reset its GPU; start again");
}

struct error *event_log_peek(struct event_log_reader *reader, bool *has_bad_store, bool *is_full)
{
	struct event_log_head head;
	TRY(event_log_check(reader));
	TRY(transfer(reader, 0, sizeof head, false, &head));
	*has_bad_store = head.limit != NO_LIMIT;
	*is_full = head.tickets >= head.limit;
	if (*has_bad_store || head.tickets < NO_LIMIT / 2)
		return NULL;
	/* After hours of launches, the tickets start again. */
	reader->first = 0;
	return transfer(reader, offsetof(struct event_log_head, tickets), sizeof head.tickets, true,
			&(uint32_t){ 0 });
}

struct error *event_log_read(const struct event_log_reader *reader, struct events *ret)
{
	autofree struct event *slots = xcalloc(EVENT_LOG_EVENTS, sizeof *slots);
	struct event_log_head head;
	TRY(transfer(reader, 0, sizeof head, false, &head));
	sleep_ms(SETTLING_MS);
	TRY(transfer(reader, offsetof(struct event_log, events), EVENT_LOG_EVENTS * sizeof *slots,
		     false, slots));
	uint32_t end = MIN(head.tickets, head.limit);
	for (uint32_t ticket = MAX(reader->first, end - MIN(end, EVENT_LOG_EVENTS)); ticket < end;
	     ticket++)
		if (slots[ticket % EVENT_LOG_EVENTS].ticket == ticket &&
		    slots[ticket % EVENT_LOG_EVENTS].site)
			*APPEND(ret->items, ret->count) = slots[ticket % EVENT_LOG_EVENTS];
	return NULL;
}

struct error *event_log_reopen(struct event_log_reader *reader)
{
	TRY(event_log_check(reader));
	TRY(transfer(reader, offsetof(struct event_log_head, tickets), sizeof reader->first, false,
		     &reader->first));
	return transfer(reader, offsetof(struct event_log_head, limit), sizeof(uint32_t), true,
			&(uint32_t){ NO_LIMIT });
}
