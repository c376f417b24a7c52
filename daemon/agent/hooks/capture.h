/*
 * The hooks' part in a capture. The launching thread queues device-side copies of the launch's
 * memory before and after the launch, in the same stream, and waits for none of them.
 */
#pragma once

#include "agent/hooks/rules.h"
#include "cuda/twin.h"
#include "wire/capture.h"

/* The hook that sets the state to CAPTURE_TAKING owns this struct until it sets another state. */
struct capturing {
	_Atomic enum capture_state state;
	struct function *function;
	struct identity identity; /* of the function, when the capture was armed */
	struct capture_order *order;
	struct capture_report *report;
	struct twin_copy *copies; /* the copies before the launch, then as many after it */
	struct reason obstacle;
	atomic_uint unmet;
	CUevent done;
	CUdeviceptr copy; /* 0 until it is mapped */
	size_t copy_size;
};
extern struct capturing capturing;

/*
 * Claims the armed capture for a launch. Returns false if the launch is to run as usual. After
 * true, call capture_pass() or capture_begin().
 */
bool capture_claim(const struct function *function);

/* Gives up the claim, and leaves the capture to a later launch. */
void capture_pass(void);

/*
 * Starts to capture a launch that meets the condition. Returns false if the capture has failed or
 * is left to a later launch. After true, call capture_end().
 */
bool capture_begin(const struct launch_values *launch, const struct launch_facts *facts,
		   const struct rule *rule);

/* Whether the launch meets the capture's condition. The caller must hold the claim. */
bool capture_wants(const struct launch_values *launch);

/* Queues the copies that precede the launch, or with `after` the copies that follow it. */
CUresult capture_queue(bool after, CUstream stream);

/* `result` tells whether the launch and its copies are queued in the stream. */
void capture_end(CUstream stream, CUresult result);

/* Adds an attribute of a launch or a graph node to the facts, if a replay needs it. */
void facts_take_attribute(struct launch_facts *facts, CUlaunchAttributeID id,
			  const CUlaunchAttributeValue *value);

/* Returns the facts of a launch that follow from its dimensions and its function's attributes. */
struct launch_facts facts_of(const struct function *function, const struct launch_values *launch);
