/* The modules and functions that a program has at present. */
#pragma once

#include <stdatomic.h>

#include "backend/backend.h"
#include "cubin/cubin.h"
#include "cubin/digest.h"
#include "cubin/mangling.h"

/* A parsed cubin, which never changes. A module and its copies share it. */
struct parsed_image {
	struct cubin cubin;
	uint64_t hash[2];
	atomic_uint references;
};

struct function {
	struct cubin_function elf; /* its name, callees and relocations are the image's */
	struct module *module;
	uint8_t *loaded;   /* its code as loaded; NULL while lazy loading has not loaded it */
	uint8_t *known;	   /* its resident code as last proven or written, or NULL */
	uint64_t launches; /* since the attach, where the catalog counts them */
	uint64_t redirect; /* the address of the kernel that its launches go to, or 0 */
	uint64_t changes;  /* the changes to this kernel, counted while a timer runs */
	/* Worked out on demand, by the calls below. */
	char *demangled;
	struct digest digest;
	bool has_digest;
};

struct module {
	struct module_info info;
	uint32_t arch;
	struct function *functions;
	size_t function_count;
	enum specificity specific;
	bool separate;		    /* as in struct cubin */
	bool is_agents;		    /* the agent's own module, whose functions are not listed */
	bool is_redirects;	    /* loaded by a redirect; no name leads straight to it */
	uint64_t changes;	    /* changes to its device functions while a timer runs */
	struct parsed_image *image; /* NULL if it could not be read */
};

struct catalog {
	struct module **modules;
	size_t module_count;
	/* `functions` omits the modules of redirects; `loaded` has every function on a GPU. */
	struct function **functions, **loaded;
	size_t function_count, loaded_count;
	bool counts_launches;
	bool lags; /* functions listed as not loaded may have been lazily loaded since */
};

/*
 * Fetches the modules that are new or changed. A module, and each pointer to a function of it,
 * lasts for as long as the backend lists the same image under its id.
 */
struct error *catalog_refresh(struct catalog *catalog, struct backend *backend,
			      const struct module_list *list, bool *changed);
void catalog_free(struct catalog *catalog);

/* Adds a copy of another catalog's module. Later changes to the original do not affect the copy. */
struct module *catalog_add_copy(struct catalog *catalog, const struct module *module);

static inline bool is_redirects_image(const struct bytes *cubin)
{
	return !memcmp(cubin->data + REDIRECT_MARK_AT, REDIRECT_MARK, strlen(REDIRECT_MARK));
}

/* Returns the module with that id, or NULL. */
struct module *catalog_module(const struct catalog *catalog, uint64_t id);

struct function *catalog_at(const struct catalog *catalog, uint64_t address);

/* The kernel that gets the function's launches: itself, unless it is redirected. */
struct function *catalog_follow(const struct catalog *catalog, struct function *function);

/*
 * The inverse of catalog_follow(): the program's kernel whose launches are redirected to
 * `function`, or else `function` itself.
 */
struct function *catalog_origin(const struct catalog *catalog, struct function *function);

/* The entries at which one kernel's launches start. They differ only under a redirect. */
struct entries {
	uint64_t old, new;
};

/* Returns the entries of `kernel`, which may be the old or the new kernel of a redirect. */
struct entries catalog_entries(const struct catalog *catalog, struct function *kernel);

/* Whether the address is one of the entries. Entries that are 0 match any address. */
static inline bool entries_have(struct entries entries, uint64_t address)
{
	return !entries.old || address == entries.old || address == entries.new;
}

const char *function_demangled(struct function *function);
struct code_unit function_unit(const struct function *function);
struct error *function_require_loaded(struct function *function);

/* SHA-256 of the function's code as loaded, with zeros where the loader puts addresses. */
const struct digest *function_digest(struct function *function);

/* SHA-256 of the function's code before relocation: the same in every process. */
struct error *function_portable_digest(const struct function *function, struct backend *backend,
				       struct digest *ret);
