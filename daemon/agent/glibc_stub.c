/*
 * An empty stand-in for a glibc library when the agent is linked, so that no symbol gets a version.
 */
typedef int empty;
