#pragma once

#include <cudadebugger.h>

/* The event callback's slot in the debugger API's table, which CUDA 13 renamed. */
#if CUDBG_API_VERSION_MAJOR >= 13
#define SET_CALLBACK setNotifyNewEventCallback41
typedef CUDBGEventCallbackData41 callback_data;
#else
#define SET_CALLBACK setNotifyNewEventCallback
typedef CUDBGEventCallbackData callback_data;
#endif
