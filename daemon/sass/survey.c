#include "sass/dialect.h"
