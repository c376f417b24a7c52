/* Stands in for a library of glibc's when the agent is linked, so that no symbol gets a version. */
typedef int empty;
