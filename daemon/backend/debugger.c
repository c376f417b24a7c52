#include "backend/debugger.h"

#include "backend/reserve.h"

struct error *debugger_begin(struct link *link, uint32_t reserve_mib, struct module_list *ret)
{
	struct wire_reply reply;
	if (!link->status->held)
		TRY(reserve_check(link->status, reserve_mib));
	TRY(link_call(link, (struct wire_request){ .op = WIRE_BEGIN }, 0, &reply));
	*ret = (struct module_list){ (void *)link->data, reply.count };
	return NULL;
}

void debugger_end(struct link *link, int32_t linger_ms)
{
	link_send(link, (struct wire_request){ .op = WIRE_END, .linger_ms = linger_ms });
	link_trim(link);
}

struct error *debugger_image(struct link *link, uint64_t module, bool relocated, struct bytes *ret)
{
	struct wire_reply reply;
	TRY(link_call(link,
		      (struct wire_request){
			      .op = WIRE_IMAGE, .unit.module = module, .relocated = relocated },
		      0, &reply));
	*ret = (struct bytes){ link->data, reply.count };
	return NULL;
}

struct error *debugger_read(struct link *link, const struct code_unit *unit,
			    enum code_source source, uint8_t *ret)
{
	struct wire_reply reply;
	TRY(link_call(link,
		      (struct wire_request){ .op = WIRE_READ, .unit = *unit, .source = source }, 0,
		      &reply));
	memcpy(ret, link->data, unit->size);
	return NULL;
}

struct error *debugger_owns(struct link *link, const struct arena *arena, bool *ret)
{
	struct wire_reply reply;
	TRY(link_call(link, (struct wire_request){ .op = WIRE_OWNS, .arena = *arena }, 0, &reply));
	*ret = reply.count;
	return NULL;
}

static struct error *pack_commit(const struct commit *commit, const struct code_unit *units,
				 uint8_t *out)
{
	size_t size = commit->keep_out_count * sizeof(struct span) +
		      commit->gate_count * sizeof(struct gate);
	for (size_t i = 0; i < commit->write_count; i++)
		size += sizeof(struct wire_write) + 2 * commit->writes[i].size;
	for (size_t i = 0; i < commit->arena_write_count; i++)
		size += sizeof(struct arena_write) + commit->arena_writes[i].size;
	if (size > WIRE_DATA_SIZE)
		return error_new(ERR_LIMIT, "the change is too large for one write; split it");
	for (size_t i = 0; i < commit->gate_count; i++) {
		struct gate gate = commit->gates[i];
		gate.kernel = units[commit->write_count + i];
		out = mempcpy(out, &gate, sizeof gate);
	}
	for (size_t i = 0; i < commit->write_count; i++) {
		const struct code_write *write = &commit->writes[i];
		struct wire_write packed = { units[i], write->offset, write->size };
		out = mempcpy(out, &packed, sizeof packed);
	}
	for (size_t i = 0; i < commit->keep_out_count; i++)
		out = mempcpy(out, &commit->keep_out[i], sizeof(struct span));
	for (size_t i = 0; i < commit->arena_write_count; i++)
		out = mempcpy(out, &commit->arena_writes[i], sizeof(struct arena_write));
	for (size_t i = 0; i < commit->write_count; i++) {
		out = mempcpy(out, commit->writes[i].before, commit->writes[i].size);
		out = mempcpy(out, commit->writes[i].after, commit->writes[i].size);
	}
	for (size_t i = 0; i < commit->arena_write_count; i++)
		out = mempcpy(out, commit->arena_writes[i].bytes, commit->arena_writes[i].size);
	return NULL;
}

struct error *debugger_commit(struct link *link, const struct commit *commit,
			      const struct code_unit *units, struct commit_result *ret)
{
	struct wire_reply reply = { 0 };
	TRY(link_settle(link));
	TRY(pack_commit(commit, units, link->data));
	struct wire_request request = {
		.op = WIRE_COMMIT,
		.count = (uint32_t)commit->write_count,
		.span_count = (uint32_t)commit->keep_out_count,
		.arena_count = (uint32_t)commit->arena_write_count,
		.timeout_ms = commit->timeout_ms,
		.gate_count = (uint32_t)commit->gate_count,
		.unsuspended = commit->unsuspended,
		.drain = commit->drain,
	};
	/* A gate's wait has up to three stages. */
	struct error *err = link_call(link, request,
				      (commit->gate_count ? 3. : 1.) * commit->timeout_ms, &reply);
	*ret = reply.commit;
	if (err && (link->reply_owed || (err->code == ERR_DRIVER && link_is_down(link)))) {
		err->code = ERR_STATE_UNKNOWN;
		return error_prefix(err, "all or none of the change will be in place (cudaliv "
					 "patches tells which): ");
	}
	return err;
}

struct error *debugger_survey(struct link *link, const struct running_grid **grids, size_t *count)
{
	struct wire_reply reply;
	TRY(link_call(link, (struct wire_request){ .op = WIRE_SURVEY }, 0, &reply));
	*grids = (void *)link->data;
	*count = reply.count;
	return NULL;
}

struct error *debugger_visit(struct link *link, uint32_t device, const struct bytes *image,
			     const char *kernel, uint64_t *stack)
{
	struct wire_request request = { .op = WIRE_VISIT, .device = device };
	struct wire_reply reply;
	if (image) {
		const struct running_grid *grids;
		size_t count;
		TRY(debugger_survey(link, &grids, &count));
		if (count)
			return error_new(
				ERR_BUSY,
				"a kernel keeps running, and loading a module would wait for it");
		memcpy(mempcpy(link->data, image->data, image->size), kernel, strlen(kernel) + 1);
		request.count = (uint32_t)image->size;
	}
	TRY(link_call(link, request, 0, &reply));
	*stack = reply.count;
	return NULL;
}
