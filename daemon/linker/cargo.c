#include "linker/cargo.h"

#include "cubin/encode.h"

enum { ALIGNMENT = 128 };

uint64_t cargo_next(const struct cargo *cargo)
{
	return MAX(cargo->content.size + -cargo->content.size % ALIGNMENT, ALIGNMENT);
}

uint64_t cargo_add(struct cargo *cargo, const void *data, uint64_t size)
{
	struct bytes *content = &cargo->content;
	uint64_t at = cargo_next(cargo);
	content->data = xrealloc(content->data, at + size);
	memset(content->data + content->size, 0, at + size - content->size);
	if (data)
		memcpy(content->data + at, data, size);
	content->size = at + size;
	return at;
}

void cargo_fix(struct cargo *cargo, struct fixup fixup)
{
	*APPEND(cargo->fixups, cargo->fixup_count) = fixup;
}

bool fixup_kind_of(uint32_t type, enum fixup_kind *ret)
{
	static const struct {
		uint32_t type;
		enum fixup_kind kind;
	} types[] = { { 0x02, FIXUP_WHOLE }, { 0x04, FIXUP_WHOLE },  { 0x38, FIXUP_LOW },
		      { 0x39, FIXUP_HIGH },  { 0x3a, FIXUP_TARGET }, { 0x4b, FIXUP_TARGET } };
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		if (types[i].type == type) {
			*ret = types[i].kind;
			return true;
		}
	}
	return false;
}

struct error *fixup_read(const struct cargo *cargo, const struct relocation *relocation,
			 uint64_t room, struct fixup *fixup)
{
	if (!fixup_kind_of(relocation->type, &fixup->kind) ||
	    room < (fixup->kind == FIXUP_WHOLE ? sizeof(uint64_t) : sizeof(word_t)))
		return error_new(
			ERR_INCOMPATIBLE,
			"the new code has a relocation of type %#x, which cudalive does not "
			"know; restart the program with the new code",
			relocation->type);
	if (relocation->addend_in_place && fixup->kind == FIXUP_WHOLE)
		memcpy(&fixup->addend, cargo->content.data + fixup->at, sizeof(uint64_t));
	return NULL;
}

void cargo_rewind(struct cargo *cargo, const struct cargo *earlier)
{
	cargo->content.size = earlier->content.size;
	cargo->fixup_count = earlier->fixup_count;
	while (cargo->newcomer_count > earlier->newcomer_count)
		free(cargo->newcomers[--cargo->newcomer_count].name);
	words_cut(&cargo->services, earlier->services.count);
}

static void set_immediate(uint8_t *word, uint64_t value)
{
	memcpy(word + IMMEDIATE_AT / 8, &(uint32_t){ (uint32_t)value }, sizeof(uint32_t));
}

/* The layouts are those that Mesa's NVK driver uses for bindless constant buffers. */
static uint64_t handle_of(uint32_t arch, uint64_t address, uint64_t size)
{
	return arch >= 90 ? address >> 6 | size >> 4 << 51 : address >> 4 | size >> 4 << 45;
}

static void apply(const struct cargo *cargo, const struct fixup *fixup, uint64_t base,
		  uint64_t address)
{
	uint8_t *place = cargo->content.data + fixup->at;
	uint64_t value = address + (uint64_t)fixup->addend;
	word_t word;
	switch (fixup->kind) {
	case FIXUP_WHOLE:
		memcpy(place, &value, sizeof value);
		break;
	case FIXUP_LOW:
	case FIXUP_HIGH:
		set_immediate(place, fixup->kind == FIXUP_LOW ? value : value >> 32);
		break;
	case FIXUP_TARGET:
	case FIXUP_RETURN:
		value -= fixup->kind == FIXUP_RETURN ? base + fixup->at + sizeof word : 0;
		word = word_set_target(cargo->arch, word_load(place), (int64_t)value);
		memcpy(place, &word, sizeof word);
		break;
	case FIXUP_HANDLE:
		value = handle_of(cargo->arch, address, (uint64_t)fixup->addend);
		set_immediate(place, value);
		set_immediate(place + sizeof word, value >> 32);
		break;
	}
}

void cargo_finish(struct cargo *cargo, uint64_t base, const uint64_t *services)
{
	for (const struct fixup *fixup = cargo->fixups; fixup < cargo->fixups + cargo->fixup_count;
	     fixup++) {
		uint64_t value = fixup->place.value;
		apply(cargo, fixup, base,
		      fixup->place.kind == PLACE_CARGO	   ? base + value
		      : fixup->place.kind == PLACE_SERVICE ? services[value]
							   : value);
	}
}

void cargo_free(struct cargo *cargo)
{
	cargo_rewind(cargo, &(struct cargo){ 0 });
	free(cargo->content.data);
	free(cargo->fixups);
	free(cargo->newcomers);
	words_free(&cargo->services);
}
