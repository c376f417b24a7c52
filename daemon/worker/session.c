#include "worker/session.h"

struct session session = { .wakeup = -1 };

uint32_t session_ordinal(uint32_t device)
{
	return session.status->ordinals[device % WIRE_MAX_DEVICES];
}

size_t session_count_contexts(uint32_t ordinal)
{
	size_t count = 0;
	for (size_t i = 0; i < session.context_count; i++)
		count += session_ordinal(session.contexts[i].device) == ordinal;
	return count;
}

struct error *session_check_healthy(void)
{
	return session.trapped || session.dead ? faulted_error() : NULL;
}

bool module_is_outdated(const struct module *module)
{
	return module->info.revision;
}

struct error *session_find_module(uint64_t serial, const struct module **ret)
{
	for (size_t i = 0; i < session.module_count; i++) {
		if (session.modules[i].info.serial == serial) {
			*ret = &session.modules[i];
			return NULL;
		}
	}
	return module_gone_error();
}
