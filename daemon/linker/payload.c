#include "linker/payload.h"

#include "cubin/encode.h"

enum { ALIGNMENT = 128 };

uint64_t payload_next(const struct payload *payload)
{
	return MAX(payload->content.size + -payload->content.size % ALIGNMENT, ALIGNMENT);
}

uint64_t payload_add(struct payload *payload, const void *data, uint64_t size)
{
	struct bytes *content = &payload->content;
	uint64_t at = payload_next(payload);
	content->data = xrealloc(content->data, at + size);
	memset(content->data + content->size, 0, at + size - content->size);
	if (data)
		memcpy(content->data + at, data, size);
	content->size = at + size;
	return at;
}

void payload_fix(struct payload *payload, struct fixup fixup)
{
	*APPEND(payload->fixups, payload->fixup_count) = fixup;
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

struct error *fixup_read(const struct payload *payload, const struct relocation *relocation,
			 uint64_t capacity, struct fixup *fixup)
{
	if (!fixup_kind_of(relocation->type, &fixup->kind) ||
	    capacity < (fixup->kind == FIXUP_WHOLE ? sizeof(uint64_t) : sizeof(word_t)))
		return error_new(
			ERR_INCOMPATIBLE,
			"the new code has a relocation of type %#x, which cudalive does not "
			"know; restart the program with the new code",
			relocation->type);
	if (relocation->addend_in_place && fixup->kind == FIXUP_WHOLE)
		memcpy(&fixup->addend, payload->content.data + fixup->at, sizeof(uint64_t));
	return NULL;
}

void payload_rewind(struct payload *payload, const struct payload *earlier)
{
	payload->content.size = earlier->content.size;
	payload->fixup_count = earlier->fixup_count;
	while (payload->new_variable_count > earlier->new_variable_count)
		free(payload->new_variables[--payload->new_variable_count].name);
	words_cut(&payload->services, earlier->services.count);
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

static void apply(const struct payload *payload, const struct fixup *fixup, uint64_t base,
		  uint64_t address)
{
	uint8_t *place = payload->content.data + fixup->at;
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
		word = word_set_target(payload->arch, word_load(place), (int64_t)value);
		memcpy(place, &word, sizeof word);
		break;
	case FIXUP_HANDLE:
		value = handle_of(payload->arch, address, (uint64_t)fixup->addend);
		set_immediate(place, value);
		set_immediate(place + sizeof word, value >> 32);
		break;
	}
}

void payload_finish(struct payload *payload, uint64_t base, const uint64_t *services)
{
	for (const struct fixup *fixup = payload->fixups;
	     fixup < payload->fixups + payload->fixup_count; fixup++) {
		uint64_t value = fixup->place.value;
		apply(payload, fixup, base,
		      fixup->place.kind == PLACE_PAYLOAD   ? base + value
		      : fixup->place.kind == PLACE_SERVICE ? services[value]
							   : value);
	}
}

void payload_free(struct payload *payload)
{
	payload_rewind(payload, &(struct payload){ 0 });
	free(payload->content.data);
	free(payload->fixups);
	free(payload->new_variables);
	words_free(&payload->services);
}
