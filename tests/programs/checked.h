// What the runtime-API programs of the redirect scenarios share.
#pragma once

#include <cstdio>
#include <ctime>
#include <iostream>
#include <sstream>
#include <string>
#include <sys/prctl.h>
#include <unistd.h>

#include "board.h"

#define CHECK(...) check(__VA_ARGS__, #__VA_ARGS__)

static inline void check(cudaError_t error, const char *call)
{
	if (error) {
		fprintf(stderr, "%s: %s\n", call, cudaGetErrorName(error));
		_exit(1);
	}
}

static inline void begin_program()
{
	alarm(LIFETIME_S);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

static inline cudaStream_t new_stream()
{
	cudaStream_t stream;
	CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
	return stream;
}

template <typename Work> static cudaGraph_t capture(cudaStream_t stream, Work work)
{
	cudaGraph_t graph;
	CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
	work();
	CHECK(cudaStreamEndCapture(stream, &graph));
	return graph;
}

static inline cudaGraphExec_t instantiate(cudaGraph_t graph, bool keep_template)
{
	cudaGraphExec_t executable;
	CHECK(cudaGraphInstantiate(&executable, graph, 0));
	if (!keep_template)
		CHECK(cudaGraphDestroy(graph));
	return executable;
}

// Python's time.monotonic() reads the same clock.
static inline double now_us()
{
	timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

// Says "ready", and then has each line of input answered: its first word, and the rest.
template <typename Answer> static void serve(Answer answer)
{
	puts("ready");
	for (std::string line, verb; fflush(stdout), std::getline(std::cin, line);) {
		std::istringstream words(line);
		words >> verb;
		answer(verb, words);
	}
	_exit(0);
}
