/*
 * The hooks' part in a capture. The launching thread queues copies of the launch's memory before
 * and after it, in the launch's own stream and within the GPU, and waits for none of them.
 */
#pragma once

#include "agent/hooks/rules.h"
#include "cuda/twin.h"
#include "wire/capture.h"

/* The hook that makes the state CAPTURE_TAKING has all of this, until it sets another. */
struct capturing {
	_Atomic enum capture_state state;
	struct function *function;
	struct identity identity; /* of the function, when it was armed */
	struct capture_order *order;
	struct capture_report *report;
	struct twin_copy *copies; /* those before the launch, and as many after it */
	struct reason obstacle;
	atomic_uint unmet;
	CUevent done;
	CUdeviceptr copy; /* 0 until it is mapped */
	size_t copy_size;
};
extern struct capturing capturing;

/* False for a launch that is to pass as usual. Otherwise one of the next two is owed. */
bool capture_claim(const struct function *function);

/* Leaves it to a later launch. */
void capture_pass(void);

/* For a launch that meets the condition: false if it has passed or failed. Else capture_end(). */
bool capture_begin(const struct launch_values *launch, const struct launch_facts *facts,
		   const struct rule *rule);

/* Between a claim and its end. */
bool capture_wants(const struct launch_values *launch);

/* Queues the copies that go before the launch, or those after it. */
CUresult capture_queue(bool after, CUstream stream);

/* `result` tells whether the launch and its copies are queued in the stream. */
void capture_end(CUstream stream, CUresult result);

/* Adds a launch's or a node's attribute, if it is one that a replay needs. */
void facts_take_attribute(struct launch_facts *facts, CUlaunchAttributeID id,
			  const CUlaunchAttributeValue *value);

/* A launch's facts, as far as its shape and its function tell them. */
struct launch_facts facts_of(const struct function *function, const struct launch_values *launch);
