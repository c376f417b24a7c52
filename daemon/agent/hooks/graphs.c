#include "agent/hooks/graphs.h"

#include "agent/hooks/arrivals.h"
#include "agent/hooks/detour.h"
#include "agent/hooks/graph_capture.h"
#include "agent/hooks/graph_timing.h"
#include "agent/hooks/pause.h"

enum { BUCKETS = 1 << 12 };
enum key { BY_EXECUTABLE, BY_TEMPLATE, KEYS };

/*
 * Entries are never freed, so the agent's thread iterates over them without a lock. Every hook
 * holds an entry's lock while the driver works on its executable. The table's lock is taken last.
 */
struct entry {
	struct graph graph;
	struct timing timing;
	pthread_mutex_t lock;
	_Atomic unsigned long long context_id; /* 0 for a free entry */
	/* Under the table's lock. */
	void *keys[KEYS];
	struct entry *chains[KEYS];
	bool lacks_template, is_hidden; /* as they were when the entry was added */
	bool keeps_template; /* the program destroyed the template, but the hook kept it */
	struct entry *next_free, *next;
};

static struct entry *table[KEYS][BUCKETS], *free_entries;
static _Atomic(struct entry *) newest;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;

/*
 * The templates that threads are destroying now. A hook may see one of their executables for the
 * first time meanwhile.
 */
static struct dying {
	CUgraph template;
	struct dying *next;
} * dying;

static struct entry **bucket_of(enum key key, const void *value)
{
	return &table[key][((uintptr_t)value * UINT64_C(0x9e3779b97f4a7c15) >> 32) % BUCKETS];
}

/* The next four functions need the table's lock. */
static struct entry *lookup(enum key key, const void *value)
{
	struct entry *entry = *bucket_of(key, value);
	while (entry && entry->keys[key] != value)
		entry = entry->chains[key];
	return entry;
}

static void link_entry(struct entry *entry, enum key key, void *value)
{
	if (!(entry->keys[key] = value))
		return;
	entry->chains[key] = *bucket_of(key, value);
	*bucket_of(key, value) = entry;
}

static void unlink_entry(struct entry *entry, enum key key)
{
	struct entry **link = bucket_of(key, entry->keys[key]);
	while (*link && *link != entry)
		link = &(*link)->chains[key];
	if (*link)
		*link = entry->chains[key];
	entry->keys[key] = NULL;
}

static struct entry *add(CUgraphExec executable, cuuint64_t flags)
{
	struct entry *entry = free_entries;
	if (entry) {
		free_entries = entry->next_free;
	} else if ((entry = malloc(sizeof *entry))) {
		*entry = (struct entry){ .lock = PTHREAD_MUTEX_INITIALIZER, .next = newest };
		newest = entry;
	} else {
		return NULL;
	}
	link_entry(entry, BY_EXECUTABLE, executable);
	entry->is_hidden = flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH;
	CUgraph template = entry->is_hidden ? NULL : executable_template(executable);
	for (const struct dying *each = dying; each; each = each->next)
		template = each->template == template ? NULL : template;
	link_entry(entry, BY_TEMPLATE, template);
	entry->lacks_template = !template;
	return entry;
}

/* Finds and locks the executable's entry. If `flags` is given, an unknown executable is added. */
static struct entry *find(CUgraphExec executable, const cuuint64_t *flags)
{
	pthread_mutex_lock(&table_lock);
	struct entry *entry = lookup(BY_EXECUTABLE, executable);
	if (!entry && flags)
		entry = add(executable, *flags);
	pthread_mutex_unlock(&table_lock);
	if (entry)
		pthread_mutex_lock(&entry->lock);
	return entry;
}

/* Returns the executable's entry, locked, or NULL if the call is to pass unchanged. */
static struct entry *enter(CUgraphExec executable, CUstream stream)
{
	cuuint64_t flags;
	CUcontext context;
	unsigned long long id;
	if (signals.is_forked || !executable)
		return NULL;
	struct entry *entry = find(executable, NULL);
	if (!entry && !cuda.cuGraphExecGetFlags(executable, &flags))
		entry = find(executable, &flags);
	if (entry && !entry->graph.executable) {
		entry->graph.executable = executable;
		entry->graph.loses_template = entry->lacks_template;
		entry->graph.is_hidden = entry->is_hidden;
	}
	if (entry && !entry->context_id && !cuda.cuStreamGetCtx(stream, &context) &&
	    !cuda.cuCtxGetId(context, &id))
		entry->context_id = id;
	return entry;
}

static void leave(struct entry **entry)
{
	if (*entry)
		pthread_mutex_unlock(&(*entry)->lock);
}

/* Drops the executable's entry. Returns its template if that was kept for this executable alone. */
static CUgraph forget(CUgraphExec executable, bool is_alive)
{
	struct entry *entry = signals.is_forked ? NULL : find(executable, NULL);
	if (!entry)
		return NULL;
	timing_drop(&entry->timing, 0);
	graph_forget(&entry->graph, is_alive);
	entry->context_id = 0;
	pthread_mutex_lock(&table_lock);
	CUgraph template = entry->keeps_template ? entry->keys[BY_TEMPLATE] : NULL;
	unlink_entry(entry, BY_EXECUTABLE);
	unlink_entry(entry, BY_TEMPLATE);
	if (template && lookup(BY_TEMPLATE, template))
		template = NULL;
	entry->keeps_template = false;
	entry->next_free = free_entries;
	free_entries = entry;
	pthread_mutex_unlock(&table_lock);
	pthread_mutex_unlock(&entry->lock);
	return template;
}

bool graphs_settle(unsigned long long context_id)
{
	bool all = true;
	for (struct entry *entry = newest; entry; entry = entry->next) {
		if (entry->context_id != context_id || entry->graph.generation == rules_generation)
			continue;
		if (pthread_mutex_trylock(&entry->lock)) {
			all = false;
			continue;
		}
		if (entry->context_id == context_id)
			graph_settle(&entry->graph);
		pthread_mutex_unlock(&entry->lock);
	}
	return all;
}

void graphs_stop_timing(double until_ms)
{
	for (struct entry *entry = newest; entry; entry = entry->next) {
		pthread_mutex_lock(&entry->lock);
		if (entry->timing.is_built)
			timing_drop(&entry->timing, until_ms);
		pthread_mutex_unlock(&entry->lock);
	}
}

/* clang-format off */
#define HOOKS(X) \
	X(cuGraphExecDestroy, destroy_executable, &cuda.cuGraphExecDestroy) \
	X(cuGraphDestroy, destroy_template, &cuda.cuGraphDestroy) \
	X(cuGraphDestroyNode, destroy_node, NULL) \
	X(cuGraphExecUpdate_v2, update, &cuda.cuGraphExecUpdate_v2) \
	X(cuGraphExecKernelNodeSetParams_v2, update, &cuda.cuGraphExecKernelNodeSetParams_v2) \
	X(cuGraphExecUpdate, update, NULL) X(cuGraphExecKernelNodeSetParams, update, NULL) \
	X(cuGraphExecNodeSetParams, update, NULL) X(cuGraphExecNodeSetParams_v2, update, NULL) \
	X(cuGraphExecChildGraphNodeSetParams, update, NULL) X(cuGraphNodeSetEnabled, update, NULL) \
	X(cuGraphExecMemcpyNodeSetParams, update, NULL) X(cuGraphExecMemsetNodeSetParams, update, NULL) \
	X(cuGraphExecHostNodeSetParams, update, NULL) X(cuGraphExecEventRecordNodeSetEvent, update, NULL) \
	X(cuGraphExecEventWaitNodeSetEvent, update, NULL) X(cuGraphExecBatchMemOpNodeSetParams, update, NULL) \
	X(cuGraphExecExternalSemaphoresSignalNodeSetParams, update, NULL) \
	X(cuGraphExecExternalSemaphoresWaitNodeSetParams, update, NULL) \
	X(cuGraphUpload, upload, NULL) X(cuGraphUpload_ptsz, upload, NULL) \
	X(cuGraphInstantiateWithFlags, instantiate, &cuda.cuGraphInstantiateWithFlags) \
	X(cuGraphInstantiate, instantiate, NULL) X(cuGraphInstantiate_v2, instantiate, NULL) \
	X(cuGraphInstantiateWithParams, instantiate, NULL) \
	X(cuGraphInstantiateWithParams_ptsz, instantiate, NULL) \
	X(cuGraphLaunch, launch, NULL) X(cuGraphLaunch_ptsz, launch, NULL)
/* clang-format on */

enum hook {
#define X(name, handler, bypass) HOOK_##name,
	HOOKS(X)
#undef X
		HOOK_COUNT
};

static struct detour hooks[HOOK_COUNT];

/*
 * Executables are tracked only once all hooks are installed, so no destruction or update is missed.
 */
static atomic_bool are_laid;

static int pass_instantiation(size_t index, const struct arguments *arguments)
{
	int result = detour_pass_on(&hooks[index], arguments);
	if (result || !are_laid)
		return result;
	CUgraphExec executable = *(CUgraphExec *)arguments->values[0];
	/* An earlier executable at this address may have been destroyed with its context. */
	forget(executable, false);
	struct entry *entry = enter(executable, NULL);
	leave(&entry);
	return result;
}

static int pass_upload(size_t index, const struct arguments *arguments)
{
	struct entry *entry =
		are_laid ? enter((CUgraphExec)arguments->values[0], (CUstream)arguments->values[1])
			 : NULL;
	int result = detour_pass_on(&hooks[index], arguments);
	leave(&entry);
	return result;
}

static int pass_update(size_t index, const struct arguments *arguments)
{
	CLEANUP(leave)
	struct entry *entry = are_laid ? enter((CUgraphExec)arguments->values[0], NULL) : NULL;
	if (entry) {
		graph_hand_back(&entry->graph);
		entry->graph.is_updated = true;
	}
	return detour_pass_on(&hooks[index], arguments);
}

/* What must happen before the launch is tried again. */
struct detention {
	struct function *awaited;
	const char *obstacle; /* why CUPTI must stop first */
};

static struct detention try_launch(size_t index, const struct arguments *arguments, CUstream stream,
				   int *ret)
{
	*ret = CUDA_SUCCESS;
	graph_launcher *original = (graph_launcher *)(void (*)(void))hooks[index].original;
	CLEANUP(leave) struct entry *entry = enter((CUgraphExec)arguments->values[0], stream);
	bool has_cupti = recording_source() == SOURCE_CUPTI;
	struct detention detention = { 0 }, no_twin = { NULL, "a graph could not be rebuilt" };
	if (!entry && has_cupti)
		return no_twin;
	if (!entry) {
		*ret = detour_pass_on(&hooks[index], arguments);
		return detention;
	}
	if ((has_cupti && (detention.obstacle = timing_obstacle(&entry->timing, &entry->graph))) ||
	    (detention.awaited = graph_prepare(&entry->graph)))
		return detention;
	if (graph_launch_capturing(&entry->graph, stream, original) ||
	    (!entry->graph.is_ready && (detention.awaited = graph_prepare(&entry->graph))))
		return detention;
	CUgraphExec twin =
		recording_source() ? timing_prepare(&entry->timing, &entry->graph, stream) : NULL;
	if (twin && !(*ret = (int)graph_launch(&entry->graph, twin, stream, original)))
		return detention;
	if (has_cupti)
		return no_twin;
	*ret = (int)graph_launch(&entry->graph, NULL, stream, original);
	return detention;
}

static int launch(size_t index, const struct arguments *arguments)
{
	CUstream stream = (CUstream)arguments->values[1];
	if (!stream && index == HOOK_cuGraphLaunch_ptsz)
		stream = CU_STREAM_PER_THREAD;
	pause_wait();
	if (!are_laid || signals.is_forked || is_capturing(stream))
		return detour_pass_on(&hooks[index], arguments);
	for (int result = 0;;) {
		recording_enter();
		struct detention detention = try_launch(index, arguments, stream, &result);
		recording_leave();
		if (detention.awaited)
			arrival_wait(detention.awaited);
		else if (detention.obstacle)
			recording_interrupt(detention.obstacle);
		else
			return result;
	}
}

static int destroy_executable(size_t index, const struct arguments *arguments)
{
	CUgraph template = forget((CUgraphExec)arguments->values[0], true);
	int result = detour_pass_on(&hooks[index], arguments);
	if (template)
		cuda.cuGraphDestroy(template);
	return result;
}

/* Locks the next executable of the template that has not been looked at. */
static struct entry *next_instance(CUgraph template)
{
	pthread_mutex_lock(&table_lock);
	struct entry *entry = *bucket_of(BY_TEMPLATE, template);
	while (entry && (entry->keys[BY_TEMPLATE] != template || entry->keeps_template))
		entry = entry->chains[BY_TEMPLATE];
	pthread_mutex_unlock(&table_lock);
	if (entry)
		pthread_mutex_lock(&entry->lock);
	return entry;
}

/*
 * Prepares the template's executables for its destruction. Returns true if the template must be
 * kept, because an executable that can have no twin needs it for updates.
 */
static bool part_with(CUgraph template)
{
	bool is_kept = false;
	for (struct entry *entry; (entry = next_instance(template));) {
		CUgraphExec executable = entry->graph.executable;
		bool is_its = executable && executable_template(executable) == template;
		bool needs_it = is_its && twin_obstacle(executable);
		if (is_its && !needs_it) {
			graph_hand_back(&entry->graph);
			entry->graph.loses_template = true;
		}
		pthread_mutex_lock(&table_lock);
		if (entry->keys[BY_TEMPLATE] == template && !(entry->keeps_template = needs_it))
			unlink_entry(entry, BY_TEMPLATE);
		pthread_mutex_unlock(&table_lock);
		is_kept |= needs_it;
		leave(&entry);
	}
	return is_kept;
}

static int destroy_template(size_t index, const struct arguments *arguments)
{
	struct dying own = { (CUgraph)arguments->values[0] }, **link = &dying;
	if (!own.template || signals.is_forked)
		return detour_pass_on(&hooks[index], arguments);
	pthread_mutex_lock(&table_lock);
	own.next = dying;
	dying = &own;
	pthread_mutex_unlock(&table_lock);
	int result =
		part_with(own.template) ? CUDA_SUCCESS : detour_pass_on(&hooks[index], arguments);
	pthread_mutex_lock(&table_lock);
	while (*link != &own)
		link = &(*link)->next;
	*link = own.next;
	pthread_mutex_unlock(&table_lock);
	return result;
}

/*
 * An updated node can be restored only through its template's node. The graph of the destroyed node
 * is unknown, so all graphs are restored.
 */
static int destroy_node(size_t index, const struct arguments *arguments)
{
	for (struct entry *entry = newest; entry && !signals.is_forked; entry = entry->next) {
		if (!entry->graph.edits)
			continue;
		pthread_mutex_lock(&entry->lock);
		graph_hand_back(&entry->graph);
		pthread_mutex_unlock(&entry->lock);
	}
	return detour_pass_on(&hooks[index], arguments);
}

#define WITHOUT_CUPTI(name, handler)                                                               \
	static int name(size_t index, const struct arguments *arguments)                           \
	{                                                                                          \
		recording_enter_without_cupti("the program has made or updated a graph");          \
		int result = handler(index, arguments);                                            \
		recording_leave();                                                                 \
		return result;                                                                     \
	}
WITHOUT_CUPTI(instantiate, pass_instantiation)
WITHOUT_CUPTI(upload, pass_upload)
WITHOUT_CUPTI(update, pass_update)

#define X(name, handler, bypass) DETOUR_HOOK(hook_##name, handler, HOOK_##name)
HOOKS(X)
#undef X

static struct detour hooks[HOOK_COUNT] = {
#define X(name, handler, bypass) { #name, hook_##name, bypass },
	HOOKS(X)
#undef X
};

const char *graph_hooks_lay(void)
{
	const char *missing = detours_lay(hooks, HOOK_COUNT);
	are_laid = are_laid || !missing;
	return missing;
}
