#include "backend/agent.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/child.h"
#include "base/procfs.h"

enum { LOADING_MS = 60000, ATTEMPTS = 5 };

static struct error *give_up(struct channel *channel, struct error *reason)
{
	if (atomic_exchange(&channel->claim, CLAIM_WITHDRAWN) == CLAIM_OPEN ||
	    (channel->request.op != CHANNEL_WRITE && channel->request.op != CHANNEL_POKE &&
	     channel->request.op != CHANNEL_SWITCH))
		return reason;
	free(reason);
	return error_new(ERR_STATE_UNKNOWN,
			 "the agent has not answered, so all or none of the "
			 "change is in place; cudaliv patches or peek tells which");
}

static struct error *check_running(const struct agent *agent, double deadline)
{
	pid_t pid = agent->inventory.walk.pid;
	struct proc_stat stat;
	if (agent->link->status->target_gone || !proc_stat(pid, &stat))
		return decline("the program has ended");
	if (stat.state == 'T')
		return stopped_error(pid);
	return now_ms() > deadline ? decline("the agent does not answer") : NULL;
}

static struct error *await_answer(struct agent *agent, double timeout_ms)
{
	static const struct timespec nap = { .tv_nsec = 20000000 };
	double deadline = now_ms() + timeout_ms;
	for (bool first = true;
	     !futex_counter_wait(&agent->channel->answered, agent->asked - 1, first, &nap);
	     first = false)
		TRY(check_running(agent, deadline));
	return NULL;
}

static void send_request(struct agent *agent, struct channel_request request)
{
	request.size = sizeof request;
	request.unloads = inventory_unloads(&agent->inventory);
	agent->channel->request = request;
	agent->channel->claim = CLAIM_OPEN;
	futex_counter_set(&agent->channel->asked, ++agent->asked);
}

static struct error *exchange(struct agent *agent, struct channel_request request, uint64_t *ret)
{
	struct channel *channel = agent->channel;
	const struct channel_reply *reply = &channel->reply;
	bool loads = request.op == CHANNEL_COMPILE || request.op == CHANNEL_LOAD ||
		     request.op == CHANNEL_PREPARE || request.op == CHANNEL_UNLOAD;
	if (!(channel->features >> request.op & 1))
		return decline(
			"the program's agent is of an earlier release, which cannot do that");
	send_request(agent, request);
	struct error *err = await_answer(
		agent, loads ? LOADING_MS : CHANNEL_STALLS_MS + 2. * request.patience_ms);
	if (err)
		return give_up(channel, err);
	*ret = reply->value;
	int code = reply->code == ERR_DRIVER || reply->code == ERR_LIMIT ? ERR_NO_FAST_ROUTE
									 : reply->code;
	return code ? error_new(code, "%.*s", CHANNEL_TEXT_SIZE, reply->message) : NULL;
}

struct error *agent_check_free(struct agent *agent)
{
	if (agent->channel->answered.number == agent->asked)
		return NULL;
	return await_answer(agent, 0);
}

static struct error *find_context(struct agent *agent, const uint64_t *serials, size_t count,
				  uint64_t *ret)
{
	struct listed_module *module;
	while (count--) {
		TRY(inventory_find(&agent->inventory, serials[count], &module));
		*ret = module->walked.context;
	}
	return NULL;
}

struct error *agent_ask(struct agent *agent, struct channel_request request,
			const uint64_t *serials, size_t count, uint64_t *ret)
{
	TRY(agent_check_free(agent));
	TRY(find_context(agent, serials, count, &request.context));
	for (int attempt = 1;; attempt++) {
		struct error *err = exchange(agent, request, ret);
		if (!err || err->code != ERR_BUSY)
			return err;
		/* The agent blocks further unloads until its next request. */
		if (attempt < ATTEMPTS) {
			free(err);
			err = inventory_list_modules(&agent->inventory);
		}
		if (!err)
			err = find_context(agent, serials, count, &request.context);
		if (err)
			return error_first(
				err, exchange(agent, (struct channel_request){ .op = CHANNEL_OPEN },
					      ret));
	}
}

/* An unload during a request rebuilds the module list, so the scan restarts after each request. */
static struct error *find_devices(struct agent *agent)
{
	for (size_t i = 0; i < agent->inventory.module_count; i++) {
		struct listed_module *module = &agent->inventory.modules[i];
		uint64_t serial = module->info.serial, device = 0;
		if (module->info.device != UNKNOWN_DEVICE)
			continue;
		autofree struct error *err =
			agent->link->status->gpu_count == 1
				? NULL
				: agent_ask(agent, (struct channel_request){ .op = CHANNEL_DEVICE },
					    &serial, 1, &device);
		if (!err && !(err = inventory_find(&agent->inventory, serial, &module)))
			module->info.device = (uint32_t)device % WIRE_MAX_DEVICES;
		if (err && err->code != ERR_MODULE_GONE)
			return TAKE(err);
		if (agent->link->status->gpu_count != 1)
			i = SIZE_MAX;
	}
	return NULL;
}

struct error *agent_list(struct agent *agent, bool may_lag, struct module_list *ret)
{
	struct inventory *inventory = &agent->inventory;
	uint64_t devices = 0;
	bool lags = may_lag && !inventory->lacks_functions && inventory_is_current(inventory);
	if (!lags)
		TRY(inventory_list_functions(inventory));
	TRY(find_devices(agent));
	agent->infos = xrealloc(agent->infos, inventory->module_count * sizeof *agent->infos);
	for (size_t i = 0; i < inventory->module_count; i++) {
		agent->infos[i] = inventory->modules[i].info;
		devices |= UINT64_C(1) << agent->infos[i].device % WIRE_MAX_DEVICES;
	}
	agent->link->status->devices |= devices;
	*ret = (struct module_list){ agent->infos, inventory->module_count, lags };
	return NULL;
}

size_t agent_contexts(const struct agent *agent, uint32_t device, uint64_t **ret)
{
	const struct inventory *inventory = &agent->inventory;
	autofree uint64_t *contexts = NULL;
	size_t count = 0, context_count = 0;
	/* The oldest module is the least likely to go. */
	for (const struct listed_module *module = inventory->modules;
	     module < inventory->modules + inventory->module_count; module++) {
		size_t known = 0;
		while (known < context_count && contexts[known] != module->walked.context)
			known++;
		if (known < context_count ||
		    (device != UNKNOWN_DEVICE && module->info.device != device))
			continue;
		*APPEND(contexts, context_count) = module->walked.context;
		*APPEND(*ret, count) = module->info.serial;
	}
	return count;
}

void agent_rouse(const struct agent *agent)
{
	agent->channel->roused = true;
	futex_counter_wake(&agent->channel->asked);
}

bool agent_sees_unload(const struct agent *agent)
{
	const struct inventory *inventory = &agent->inventory;
	return agent->channel &&
	       walk_word(&inventory->walk,
			 inventory->unloads_at + offsetof(struct agent_unloads, under_way));
}

static void wait_for(sem_t *semaphore)
{
	while (sem_wait(semaphore))
		;
}

static void *keep_mutex(void *argument)
{
	struct agent *agent = argument;
	pthread_mutex_t *mutex = &agent->channel->daemon.mutex;
	pthread_mutexattr_t kind;
	pthread_mutexattr_init(&kind);
	pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(mutex, &kind);
	/* If locking fails, the agent sees no daemon, and its first answer never comes. */
	(void)pthread_mutex_trylock(mutex);
	sem_post(&agent->locked);
	wait_for(&agent->dismissed);
	/*
	 * The mutex stays locked: an unlock would follow pointers in memory that the program can
	 * write.
	 */
	return NULL;
}

static struct error *map_channel(pid_t pid, int number, struct channel **ret)
{
	autofree char *path = xasprintf("/proc/%d/fd/%d", pid, number);
	autoclose int fd = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
	struct channel *channel = MAP_FAILED;
	struct stat facts;
	if (fd >= 0 && fcntl(fd, F_GET_SEALS) == F_SEAL_SHRINK && !fstat(fd, &facts) &&
	    (size_t)facts.st_size >= sizeof *channel)
		channel = mmap(NULL, sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (channel != MAP_FAILED && channel->magic == CHANNEL_MAGIC) {
		*ret = channel;
		return NULL;
	}
	if (channel != MAP_FAILED)
		munmap(channel, sizeof *channel);
	return decline("cudalived cannot open the agent's channel through /proc");
}

static struct error *connect_to(struct agent *agent, struct link *link, const struct walk *walk)
{
	autofree char *library = NULL;
	struct wire_reply reply;
	TRY(own_file_find(AGENT_LIBRARY, &library));
	TRY(link_settle(link));
	memcpy(link->data, library, strlen(library) + 1);
	TRY(link_call(link, (struct wire_request){ .op = WIRE_INJECT }, 0, &reply));
	*agent = (struct agent){ .link = link, .inventory.walk = *walk };
	TRY(map_channel(walk->pid, (int)reply.count, &agent->channel));
	sem_init(&agent->locked, false, 0);
	sem_init(&agent->dismissed, false, 0);
	if (pthread_create(&agent->keeper, NULL, keep_mutex, agent)) {
		munmap(TAKE(agent->channel), sizeof *agent->channel);
		return error_new(ERR_LIMIT, "the daemon cannot start a thread; try again");
	}
	wait_for(&agent->locked);
	return exchange(agent, (struct channel_request){ .op = CHANNEL_OPEN },
			&agent->inventory.unloads_at);
}

struct error *agent_open(struct agent *agent, struct link *link, const struct walk *walk)
{
	agent_close(agent);
	struct error *err = connect_to(agent, link, walk);
	if (!err)
		err = inventory_list_modules(&agent->inventory);
	if (err)
		agent_close(agent);
	return err;
}

void agent_close(struct agent *agent)
{
	if (!agent->channel)
		return;
	/* An agent that is still busy leaves when it sees that the mutex's owner has ended. */
	if (agent->channel->answered.number == agent->asked)
		send_request(agent, (struct channel_request){ .op = CHANNEL_LEAVE });
	sem_post(&agent->dismissed);
	pthread_join(agent->keeper, NULL);
	munmap(agent->channel, sizeof *agent->channel);
	inventory_free(&agent->inventory);
	free(agent->infos);
	bytes_free(&agent->image);
	*agent = (struct agent){ 0 };
}
