/* The code and data of one transaction, laid out before their address is known. */
#pragma once

#include "base/text.h"
#include "base/words.h"
#include "cubin/object.h"

enum place_kind { PLACE_UNKNOWN, PLACE_ADDRESS, PLACE_CARGO, PLACE_SERVICE };

struct place {
	enum place_kind kind;
	uint64_t value; /* an address, an offset in the cargo, or an index of its services */
};

/* A variable that the module does not have. */
struct newcomer {
	char *name;
	uint64_t size, module;
	struct place place;
};

enum fixup_kind {
	FIXUP_WHOLE,
	FIXUP_LOW, /* a half, as an immediate */
	FIXUP_HIGH,
	FIXUP_TARGET,
	FIXUP_RETURN, /* the base of a relative return */
	FIXUP_HANDLE, /* two immediates that name a constant bank; the addend is its size */
};

/* Where an address goes once it is known. */
struct fixup {
	enum fixup_kind kind;
	uint64_t at;
	struct place place;
	int64_t addend;
};

struct cargo {
	uint32_t arch;
	struct bytes content;
	struct fixup *fixups;
	struct newcomer *newcomers;
	size_t fixup_count, newcomer_count;
	struct words services;
	uint32_t device;
};

/* The offset of what is added next. */
uint64_t cargo_next(const struct cargo *cargo);

/* Gives the offset, which is never 0. With NULL data the bytes are zero. */
uint64_t cargo_add(struct cargo *cargo, const void *data, uint64_t size);
void cargo_fix(struct cargo *cargo, struct fixup fixup);

/* False for an unknown type of relocation. */
bool fixup_kind_of(uint32_t type, enum fixup_kind *ret);

/* Completes a fixup that has its place in the cargo, with `room` bytes from there on. */
struct error *fixup_read(const struct cargo *cargo, const struct relocation *relocation,
			 uint64_t room, struct fixup *fixup);

/* Takes back all that was added after `earlier`, a plain copy of the struct, was made. */
void cargo_rewind(struct cargo *cargo, const struct cargo *earlier);

/* Writes the addresses in. `services` has one for each of the cargo's. */
void cargo_finish(struct cargo *cargo, uint64_t base, const uint64_t *services);
void cargo_free(struct cargo *cargo);
