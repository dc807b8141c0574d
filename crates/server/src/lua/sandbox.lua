-- Builds the world that scripts see, and returns it with the function that runs one.
--
-- Each shared table is hidden behind an empty proxy. The real one must never reach a script, so
-- all that can read or write a table raw is wrapped here. So is all that can catch an error.

local helpers, libraries = ...
local caught, locate, poll = helpers.caught, helpers.locate, helpers.poll

-- The wrapped functions keep their names, which Lua quotes when it refuses an argument.
local collectgarbage, error, next, pairs, pcall = collectgarbage, error, next, pairs, pcall
local rawget, rawset, select, setmetatable = rawget, rawset, select, setmetatable
local tonumber, type, unpack, xpcall = tonumber, type, unpack, xpcall
local create, resume, wrap = coroutine.create, coroutine.resume, coroutine.wrap
local concat, insert = table.concat, table.insert

local globals = {}
for _, name in ipairs {
  "_VERSION", "assert", "error", "gcinfo", "getmetatable", "ipairs", "rawequal", "select",
  "tonumber", "tostring", "type",
} do
  globals[name] = _G[name]
end

-- Read-only tables

local READ_ONLY = "Attempt to modify a readonly table"
local behind = {}

local function refuse()
  error(READ_ONLY, 2)
end

local function freeze(real, shown_metatable)
  local proxy = setmetatable({}, { __index = real, __newindex = refuse, __metatable = shown_metatable })
  behind[proxy] = real
  return proxy
end

local function guarded_next(...)
  local t, key = ...
  local real = behind[t]
  if real then return next(real, key) end
  return next(...)
end
globals.next = guarded_next

function globals.pairs(...)
  if behind[(...)] then return guarded_next, (...), nil end
  return pairs(...)
end

function globals.rawget(...)
  local t, key = ...
  local real = behind[t]
  if real then return rawget(real, key) end
  return rawget(...)
end

function globals.rawset(...)
  if behind[(...)] then error(READ_ONLY, 0) end
  return rawset(...)
end

function globals.setmetatable(...)
  if behind[(...)] then error(READ_ONLY, 0) end
  return setmetatable(...)
end

-- Arguments that C mishandles

local INT_MAX = 2 ^ 31 - 1

-- Of the table functions, only this one writes to an empty table.
function table.insert(...)
  local t, position, value = ...
  if behind[t] then error(READ_ONLY, 0) end
  if value ~= nil or select("#", ...) > 2 then
    -- From far below zero, it would move two billion absent elements.
    position = tonumber(position) or 1
    if not (position > -1000 and position <= INT_MAX) then
      error("bad argument #2 to 'insert' (position out of bounds)")
    end
  end
  return insert(...)
end

-- The count of results overflows an int, and the check for that may be compiled away.
function globals.unpack(...)
  local t, first, last = ...
  if (first or last) and type(t) == "table" then
    first, last = tonumber(first or 1) or 1, tonumber(last or #t) or 0
    local are_ints = first >= -INT_MAX and first <= INT_MAX and last >= -INT_MAX and last <= INT_MAX
    if not are_ints or last - first >= 8000 then error("too many results to unpack") end
  end
  return unpack(...)
end

-- Catching errors. `caught` raises again if the script has been stopped.

-- Lua's pcall makes no room for its status after many results, which aborts a debug build. So
-- many results pass through it in a table.
local MANY = {}

local function fold(...)
  local count = select("#", ...)
  if count < 16 then return ... end
  return MANY, count, { ... }
end

local function invoke(...)
  return fold((...)(select(2, ...)))
end

local function settle(ok, ...)
  local first, count, results = ...
  if not ok then return false, caught(first) end
  if first == MANY then return true, unpack(results, 1, count) end
  return true, ...
end

local function settle_as_text(ok, ...)
  if ok then return settle(ok, ...) end
  local problem = caught((...))
  local text = type(problem) == "table" and rawget(problem, "err")
  if type(text) == "string" then return false, text end
  return false, problem
end

function globals.pcall(...)
  return settle_as_text(pcall(invoke, ...))
end

-- The handler runs after the stack has unwound. Inside the hook, nothing could stop it.
local function handle(handler, ok, ...)
  if ok then return settle(ok, ...) end
  local _, result = settle(pcall(invoke, handler, caught((...))))
  return false, result
end

function globals.xpcall(...)
  if select("#", ...) < 2 then return xpcall(...) end
  local body, handler = ...
  return handle(handler, pcall(invoke, body))
end

function coroutine.resume(...)
  return settle(resume(...))
end

-- Each coroutine counts its instructions from zero, so short ones would never reach the hook.
function coroutine.create(...)
  poll()
  return create(...)
end

function coroutine.wrap(...)
  poll()
  return wrap(...)
end

-- Compiling

local loadstring = helpers.loadstring
globals.loadstring = loadstring

-- The reader has finished before the parser starts, whose state is not safe from the collector.
local function read_all(reader)
  local pieces = {}
  while true do
    local piece = reader()
    if piece == nil or piece == "" then return concat(pieces) end
    if type(piece) ~= "string" and type(piece) ~= "number" then error("reader function must return a string") end
    pieces[#pieces + 1] = piece
  end
end

function globals.load(reader, name)
  if type(reader) ~= "function" then
    error("bad argument #1 to 'load' (function expected, got " .. type(reader) .. ")")
  end
  local ok, source = settle(pcall(read_all, reader))
  if not ok then return nil, source end
  return loadstring(source, name or "=(load)")
end

-- The collector

-- Finish each cycle at once. In small steps, it falls far behind a script that makes big strings.
collectgarbage("setstepmul", 0)

-- Settings would outlast the script, so they are ignored. These are the usual answers.
local settings = { stop = 0, restart = 0, setpause = 200, setstepmul = 200 }

function globals.collectgarbage(...)
  poll()
  return settings[(...)] or collectgarbage(...)
end

-- Strings

local next_match = helpers.next_match

function string.gmatch(...)
  local gmatch = helpers.two_strings
  local subject, pattern = gmatch(...)
  local offset = 0
  local function advance(next_offset, ...)
    offset = next_offset or offset
    return ...
  end
  return function()
    return advance(next_match(subject, pattern, offset))
  end
end

string.gfind = string.gmatch
string.dump = nil

-- The world

libraries.coroutine, libraries.math, libraries.string, libraries.table = coroutine, math, string, table
libraries.os = { clock = os.clock }

for name, library in pairs(libraries) do
  globals[name] = freeze(library, false)
end
globals.server = globals.redis
getmetatable("").__metatable = freeze({ __index = globals.string }, false)

setmetatable(globals, {
  __index = function(_, name)
    if type(name) ~= "string" and type(name) ~= "number" then
      error("a global's name must be a string or a number", 2)
    end
    error("Script attempted to access nonexistent global variable '" .. name .. "'", 2)
  end,
})
globals._G = freeze(globals, freeze({}, false))

local function note_position(problem)
  locate()
  return problem
end

local running

-- One result, for the same reason as `fold`.
local function first_result()
  return (running())
end

return globals._G, function(script, keys, argv)
  running, globals.KEYS, globals.ARGV = script, keys, argv
  local ok, result = xpcall(first_result, note_position)
  running, globals.KEYS, globals.ARGV = nil, false, false
  return ok, result
end
