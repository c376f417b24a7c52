#include "backend/agent.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/child.h"

/* The program loses SMs for as long as the agent waits, so soon the debugger is the cheaper way. */
enum { PATIENCE_MS = 200 };
enum { ANSWER_MS = 3000, LOADING_MS = 60000, LEAVING_MS = 100 };

static struct error *check_ready(const struct agent *agent)
{
	if (agent->status->target_gone || agent->status->faulted)
		return decline("the program has ended or faulted");
	return agent->channel->answered.number == agent->asked
		       ? NULL
		       : decline("the agent has not answered an earlier request");
}

static struct error *give_up(struct channel *channel)
{
	if (atomic_exchange(&channel->claim, CLAIM_WITHDRAWN) == CLAIM_OPEN || !channel->changed)
		return decline("the agent does not answer");
	return error_new(ERR_STATE_UNKNOWN, "the agent has not answered, so all or none of the "
					    "change is in place; cudaliv patches tells which");
}

static struct error *ask(struct agent *agent, enum channel_op op, double timeout_ms)
{
	static const struct timespec nap = { .tv_nsec = 20000000 };
	struct channel *channel = agent->channel;
	uint32_t earlier = agent->asked++;
	double deadline = now_ms() + timeout_ms;
	channel->op = op;
	channel->claim = CLAIM_OPEN;
	beacon_set(&channel->asked, agent->asked);
	for (bool first = true; !beacon_wait(&channel->answered, earlier, first, &nap);
	     first = false) {
		if (agent->status->target_gone)
			return decline("the program has ended");
		if (now_ms() > deadline) {
			agent->failed_at = now_ms();
			return give_up(channel);
		}
	}
	if (channel->code)
		agent->failed_at = now_ms();
	return channel->code ? error_new(channel->code == ERR_STATE_UNKNOWN ? ERR_STATE_UNKNOWN
									    : ERR_NO_FAST_ROUTE,
					 "%.*s", WIRE_TEXT_SIZE, channel->message)
			     : NULL;
}

static struct error *prepare(struct agent *agent, uint32_t device, uint32_t timeout_ms)
{
	struct channel *channel = agent->channel;
	TRY(check_ready(agent));
	if (agent->status->many_contexts >> device % WIRE_MAX_DEVICES & 1)
		return decline("the program has several contexts on the GPU");
	autofree struct error *unknown = wire_find_gpu(agent->status, device, &channel->gpu);
	if (unknown)
		return decline(unknown->message);
	channel->patience_ms = MAX(MIN(timeout_ms, PATIENCE_MS), 1);
	channel->word_count = channel->changed = 0;
	return NULL;
}

static struct error *check_size(uint64_t bytes)
{
	return bytes / INSTRUCTION_SIZE <= CHANNEL_WORDS
		       ? NULL
		       : decline("that is more code than the agent takes at once");
}

static struct error *agent_read(struct backend *backend, const struct code_unit *unit,
				enum code_source source, uint8_t *ret)
{
	struct agent *agent = (struct agent *)backend;
	struct channel *channel = agent->channel;
	uint32_t count = (uint32_t)(unit->size / INSTRUCTION_SIZE);
	if (source == CODE_AS_LOADED)
		return decline("the agent sees only resident code");
	TRY(check_size(unit->size));
	TRY(prepare(agent, unit->device, PATIENCE_MS));
	channel->word_count = count;
	for (size_t i = 0; i < count; i++)
		channel->words[i].address = unit->address + i * INSTRUCTION_SIZE;
	TRY(ask(agent, CHANNEL_READ, ANSWER_MS));
	for (size_t i = 0; i < count; i++)
		memcpy(ret + i * INSTRUCTION_SIZE, channel->words[i].seen, INSTRUCTION_SIZE);
	return NULL;
}

/* Those that change fill the list from its start, and the others from its end. */
static void list_words(struct channel *channel, const struct commit *commit, uint32_t count)
{
	uint32_t front = 0, back = count;
	for (size_t i = 0; i < commit->whole_count; i++) {
		const struct code_write *whole = &commit->wholes[i];
		uint64_t start = whole->unit.address;
		for (uint64_t at = 0; at < whole->size; at += INSTRUCTION_SIZE) {
			bool same =
				!memcmp(whole->before + at, whole->after + at, INSTRUCTION_SIZE);
			struct channel_word *word = &channel->words[same ? --back : front++];
			word->address = start + at;
			memcpy(word->seen, whole->before + at, INSTRUCTION_SIZE);
			memcpy(word->wanted, whole->after + at, INSTRUCTION_SIZE);
		}
	}
	channel->word_count = count;
	channel->changed = front;
}

static struct error *agent_commit(struct backend *backend, const struct commit *commit,
				  struct commit_result *ret)
{
	struct agent *agent = (struct agent *)backend;
	uint64_t size = 0;
	if (commit->gate_count || commit->arena_write_count || !commit->whole_count)
		return decline("the agent changes only instructions in their places");
	for (size_t i = 0; i < commit->whole_count; i++) {
		if (commit->wholes[i].unit.device != commit->wholes->unit.device)
			return decline("the change lies on several GPUs");
		size += commit->wholes[i].size;
	}
	TRY(check_size(size));
	TRY(prepare(agent, commit->wholes->unit.device, commit->timeout_ms));
	list_words(agent->channel, commit, (uint32_t)(size / INSTRUCTION_SIZE));
	TRY(ask(agent, CHANNEL_WRITE, ANSWER_MS));
	ret->flushed = true;
	return NULL;
}

static struct error *agent_begin(struct backend *backend, const struct module_info **modules,
				 size_t *count)
{
	*modules = NULL;
	*count = 0;
	const struct agent *agent = (struct agent *)backend;
	TRY(check_ready(agent));
	if (agent->channel->loads != agent->channel->loads_known)
		return decline("the program has loaded a module");
	return agent->channel->unloads == agent->channel->unloads_known
		       ? NULL
		       : decline("the program has unloaded a module");
}

static void agent_end(struct backend *backend)
{
	(void)backend;
}

static struct error *agent_image(struct backend *backend, uint64_t module, bool relocated,
				 struct bytes *ret)
{
	(void)backend, (void)module, (void)relocated, (void)ret;
	return decline("the agent sees only resident code");
}

static struct error *agent_owns(struct backend *backend, const struct arena *arena, bool *ret)
{
	(void)backend, (void)arena;
	*ret = false;
	return decline("the agent changes only instructions in their places");
}

static struct error *agent_allocate(struct backend *backend, struct arena *arena)
{
	return agent_owns(backend, arena, &(bool){ 0 });
}

static const struct backend_ops agent_ops = {
	.begin = agent_begin,
	.end = agent_end,
	.image = agent_image,
	.read = agent_read,
	.commit = agent_commit,
	.allocate = agent_allocate,
	.owns = agent_owns,
};

struct error *agent_ask_all(struct agent *agent, enum channel_op op, double *elapsed_ms)
{
	bool loads = op == CHANNEL_START || op == CHANNEL_LOAD_STRAIGHT;
	*elapsed_ms = 0;
	for (uint32_t device = 0; device < WIRE_MAX_DEVICES; device++) {
		if (!(agent->status->devices >> device & 1))
			continue;
		TRY(prepare(agent, device, PATIENCE_MS));
		TRY(ask(agent, op, loads ? LOADING_MS : ANSWER_MS));
		*elapsed_ms += agent->channel->elapsed_ms;
	}
	return NULL;
}

static struct error *open_channel(struct agent *agent, struct link *link, pid_t pid)
{
	autofree char *library = NULL;
	struct wire_reply reply;
	struct stat facts;
	TRY(own_file_find(AGENT_LIBRARY, &library));
	TRY(link_settle(link));
	memcpy(link->data, library, strlen(library) + 1);
	TRY(link_call(link, (struct wire_request){ .op = WIRE_INJECT }, 0, &reply));
	autofree char *path = xasprintf("/proc/%d/fd/%d", pid, (int)reply.count);
	autoclose int fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
	struct channel *channel = MAP_FAILED;
	if (fd >= 0 && fcntl(fd, F_GET_SEALS) == F_SEAL_SHRINK && !fstat(fd, &facts) &&
	    facts.st_size == sizeof *channel)
		channel = mmap(NULL, sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (channel != MAP_FAILED && channel->version == CHANNEL_VERSION) {
		channel->daemon = getpid();
		*agent = (struct agent){ { &agent_ops, INSTRUCTION_SIZE, .blind = true },
					 channel,
					 link->status };
		return NULL;
	}
	if (channel != MAP_FAILED)
		munmap(channel, sizeof *channel);
	return decline("the program has the agent of another release, until it is restarted");
}

struct error *agent_open(struct agent *agent, struct link *link, pid_t pid)
{
	agent_close(agent);
	TRY(open_channel(agent, link, pid));
	return ask(agent, CHANNEL_WATCH, ANSWER_MS);
}

void agent_close(struct agent *agent)
{
	if (!agent->channel)
		return;
	if (agent->channel->answered.number == agent->asked)
		free(ask(agent, CHANNEL_LEAVE, LEAVING_MS));
	munmap(agent->channel, sizeof *agent->channel);
	*agent = (struct agent){ 0 };
}
