// JSON values that belong to this browser tab, and outlive a reload or a change of scene.

export const loadValue = (name, defaultValue) => JSON.parse(sessionStorage.getItem(name)) ?? defaultValue;

export const saveValue = (name, value) => sessionStorage.setItem(name, JSON.stringify(value));
