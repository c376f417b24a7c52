#include "sass/locate.h"

#include <glob.h>
#include <libgen.h>
#include <pthread.h>
#include <unistd.h>

#include "base/child.h"
#include "base/file.h"
#include "base/procfs.h"
#include "config.h"

#define NVRTC_FILE "libnvrtc.so{.[0-9]*,}"
#define IN_TOOLKIT "{lib/*-linux-gnu,targets/*/lib,lib,lib64}/" NVRTC_FILE
#define IN_WHEEL "nvidia/cu*/lib/" NVRTC_FILE

/* The folders of packages from which targets have loaded libraries. */
static struct words target_sites;
static pthread_mutex_t target_sites_lock = PTHREAD_MUTEX_INITIALIZER;

static void add_list(struct words *folders, const char *list)
{
	autofree char *copy = list ? xstrdup(list) : NULL;
	for (char *cursor = copy, *folder; (folder = strsep(&cursor, ":\n"));)
		if (*folder == '/' && !words_have(folders, folder))
			words_add(folders, "%s", folder);
}

/*
 * Adds what matches the pattern, which may have braces, under the folder. Glob characters in the
 * folder's name are escaped.
 */
static void add_matches(struct words *found, const char *folder, const char *pattern)
{
	autofree char *whole = NULL;
	glob_t matches;
	for (; *folder; folder++)
		append_text(&whole, strchr("\\*?[]{},", *folder) ? "\\%c" : "%c", *folder);
	append_text(&whole, "/%s", pattern);
	if (glob(whole, GLOB_BRACE, NULL, &matches))
		return;
	for (size_t i = 0; i < matches.gl_pathc; i++) {
		/* Of several releases, the newest comes first. */
		const char *path = matches.gl_pathv[matches.gl_pathc - 1 - i];
		if (!words_have(found, path))
			words_add(found, "%s", path);
	}
	globfree(&matches);
}

static void list_toolkits(struct words *ret)
{
	add_list(ret, env_value("CUDA_HOME"));
	add_list(ret, env_value("CUDA_PATH"));
	add_list(ret, "/usr/local/cuda:/opt/cuda");
}

/* Adds the site-packages or dist-packages folder in which the path lies. False if there is none. */
static bool add_site_of(struct words *sites, const char *path)
{
	static const char name[] = "-packages/";
	const char *mark = strstr(path, name);
	autofree char *site =
		mark ? xstrndup(path, (size_t)(mark - path) + strlen(name) - 1) : NULL;
	if (site && !words_have(sites, site))
		words_add(sites, "%s", site);
	return mark;
}

void tools_note_process(pid_t pid)
{
	struct mapping mapping;
	autofree char *maps = proc_is_ours(pid) ? proc_read(pid, "maps") : NULL;
	pthread_mutex_lock(&target_sites_lock);
	for (char *cursor = maps; maps && proc_next_mapping(&cursor, &mapping);)
		if (mapping.executable && *mapping.path == '/')
			add_site_of(&target_sites, mapping.path);
	pthread_mutex_unlock(&target_sites_lock);
}

/* The folders into which pip installs: for cudalive's own Python, the user's and the targets'. */
static void list_site_packages(struct words *ret)
{
	CLEANUP(words_free) struct words prefixes = { 0 };
	CLEANUP(words_free) struct words path = { 0 };
	autofree char *own = realpath("/proc/self/exe", NULL);
	add_list(ret, env_value("PYTHONPATH"));
	add_list(&prefixes, own ? dirname(dirname(own)) : NULL);
	add_list(&prefixes, env_value("VIRTUAL_ENV"));
	add_list(&prefixes, env_value("CONDA_PREFIX"));
	add_list(&path, env_value("PATH"));
	for (size_t i = 0; i < path.count; i++)
		if (!add_site_of(ret, path.items[i]))
			add_list(&prefixes, dirname(path.items[i]));
	if (env_value("HOME"))
		words_add(&prefixes, "%s/.local", env_value("HOME"));
	for (size_t i = 0; i < prefixes.count; i++)
		add_matches(ret, prefixes.items[i], "lib/python3*/{site,dist}-packages");
	pthread_mutex_lock(&target_sites_lock);
	words_add_all(ret, &target_sites);
	pthread_mutex_unlock(&target_sites_lock);
}

static void add_from_wheels(struct words *found, const char *pattern)
{
	CLEANUP(words_free) struct words sites = { 0 };
	list_site_packages(&sites);
	for (size_t i = 0; i < sites.count; i++)
		add_matches(found, sites.items[i], pattern);
}

/*
 * Adds the folders of the tools that scripts/build has fetched. A build folder has a list of those
 * folders, and an installation has copies of the tools.
 */
static void add_fetched(struct words *folders)
{
	autofree char *copies = NULL;
	autofree char *list = NULL;
	autofree char *text = NULL;
	free(own_file_find("toolkit", &copies));
	free(own_file_find("fetched-folders", &list));
	if (list)
		free(file_read_text(list, SIZE_MAX, &text));
	if (copies)
		words_add(folders, "%s", copies);
	add_list(folders, text);
}

static char *find_program(const struct words *folders, const char *name)
{
	for (size_t i = 0; i < folders->count; i++) {
		autofree char *program = path_under(folders->items[i], name);
		if (access(program, X_OK) == 0)
			return TAKE(program);
	}
	return NULL;
}

/*
 * A framework pins the versions of the NVIDIA wheels that it installs, and cudalive[toolkit] would
 * replace them. So if such wheels are present, the error suggests packages that only add to them.
 */
static struct error *missing_tool_error(const char *name)
{
	CLEANUP(words_free) struct words pinned = { 0 };
	bool is_reader = !strcmp(name, "nvdisasm") || !strcmp(name, "cuobjdump");
	add_from_wheels(&pinned, IN_WHEEL);
	return error_new(ERR_NO_TOOL, "%s, of the CUDA Toolkit, was not found; run pip install %s",
			 name,
			 !pinned.count ? "'cudalive[toolkit]'"
			 : is_reader   ? "nvidia-cuda-nvdisasm nvidia-cuda-cuobjdump"
				       : "'cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]'");
}

struct error *tool_find(const char *name, char **ret)
{
	CLEANUP(words_free) struct words folders = { 0 };
	CLEANUP(words_free) struct words toolkits = { 0 };
	add_list(&folders, env_value("PATH"));
	list_toolkits(&toolkits);
	for (size_t i = 0; i < toolkits.count; i++)
		words_add(&folders, "%s/bin", toolkits.items[i]);
	add_list(&folders, TOOL_FOLDERS);
	if ((*ret = find_program(&folders, name)))
		return NULL;
	words_cut(&folders, 0);
	add_fetched(&folders);
	add_from_wheels(&folders, "nvidia/cu*/bin");
	add_from_wheels(&folders, "triton/backends/nvidia/bin");
	if ((*ret = find_program(&folders, name)))
		return NULL;
	return missing_tool_error(name);
}

/* The toolkit whose ptxas is to read the library's PTX comes first. */
struct error *nvrtc_find(char **ret)
{
	CLEANUP(words_free) struct words found = { 0 };
	CLEANUP(words_free) struct words folders = { 0 };
	autofree char *ptxas = NULL;
	free(tool_find("ptxas", &ptxas));
	autofree char *real = ptxas ? realpath(ptxas, NULL) : NULL;
	if (real)
		add_matches(&found, dirname(dirname(real)), IN_TOOLKIT);
	add_list(&folders, env_value("LD_LIBRARY_PATH"));
	for (size_t i = 0; !found.count && i < folders.count; i++)
		add_matches(&found, folders.items[i], NVRTC_FILE);
	words_cut(&folders, 0);
	list_toolkits(&folders);
	add_list(&folders, env_value("CONDA_PREFIX"));
	add_list(&folders, "/usr/local:/usr");
	for (size_t i = 0; !found.count && i < folders.count; i++)
		add_matches(&found, folders.items[i], IN_TOOLKIT);
	if (!found.count)
		add_from_wheels(&found, IN_WHEEL);
	if (!found.count)
		return missing_tool_error("libnvrtc.so");
	*ret = xstrdup(found.items[0]);
	return NULL;
}

void nvrtc_list_headers(const char *library, struct words *ret)
{
	autofree char *copy = xstrdup(library);
	const char *root = dirname(dirname(copy));
	add_matches(ret, root, "include{/cccl,}");
	/* The wheels of CUDA 12 each have a folder of their own. */
	if (strcmp(strrchr(root, '/'), "/cuda_nvrtc") == 0)
		add_matches(ret, root, "../cuda_{runtime,nvcc,cccl}/include");
}
